#include "doubles.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "dataset/dataset.h"
#include "loader/loader.h"
#include "support.h"

static void serve_read(fl_task *task) {
    fl_read_request *read = FL_CONTAINER(task, fl_read_request, task);
    test_store *store = (test_store *)read->storage->mounted;
    if (atomic_load(&read->cancelled)) {
        read->done(read, &(fl_error){FL_ERROR_CANCELLED, -1, 0, "cancelled"});
        return;
    }
    long in_flight = atomic_fetch_add(&store->in_flight, 1) + 1;
    long most = atomic_load(&store->most_in_flight);
    while (most < in_flight &&
           !atomic_compare_exchange_weak(&store->most_in_flight, &most, in_flight))
        continue;
    if (store->delay_us > 0)
        usleep((useconds_t)store->delay_us);
    while (atomic_load(&store->stuck))
        usleep(1000);
    for (size_t i = 0; i < read->into->size / 8; i++)
        ((int64_t *)read->into->data)[i] = read->offset / 8 + (int64_t)i;
    atomic_fetch_add(&store->bytes, (long)read->into->size);
    bool fails = atomic_fetch_add(&store->reads, 1) + 1 == atomic_load(&store->bad_read);
    atomic_fetch_sub(&store->in_flight, 1);
    read->done(read, fails ? &(fl_error){FL_ERROR_IO, -1, 0, "the store is unreachable"} : NULL);
}

static void submit(fl_store *store, fl_read_request *read, fl_task_pool *blocking) {
    read->task.run = serve_read;
    fl_task_pool_submit(blocking, &read->task);
}

static void cancel(fl_store *store, fl_read_request *read) {
    atomic_fetch_add(&((test_store *)store)->cancellations, 1);
}

void test_store_init(test_store *store) {
    static const fl_store_class class = {.submit = submit, .cancel = cancel};
    *store = (test_store){.base.class = &class, .storage.mounted = &store->base};
}

typedef struct test_source {
    fl_source base;
    test_store *store;
    test_rows rows;
} test_source;

static bool is_read(const fl_source *source, int column) { return true; }

static int64_t rows_in_range(const test_source *self) { return fl_max(self->rows.block_rows, 1); }

static fl_range plan(const fl_source *source, int column, int64_t row, bool scattered) {
    const test_source *self = (const test_source *)source;
    int64_t block = row / rows_in_range(self), start = block * rows_in_range(self);
    int64_t rows = fl_min(rows_in_range(self), source->rows - start);
    return (fl_range){0,        8 * (self->rows.first + start),
                      8 * rows, self->rows.block_rows > 0 ? 2 * block + column : FL_UNSHARED,
                      rows,     8 * rows};
}

static fl_object locate(const fl_source *source, int64_t object, char path[PATH_MAX]) {
    snprintf(path, PATH_MAX, "%p", (void *)((const test_source *)source)->store);
    return (fl_object){path, INT64_MAX};
}

/* Inverts the bits, so that decoding shows whether it ran exactly once. */
static fl_status expand_block(const fl_source *source, int64_t block, fl_buffer *bytes,
                              fl_budget *budget, fl_buffer **out, fl_error *error) {
    atomic_fetch_add(&((const test_source *)source)->store->expanded, 1);
    FL_TRY(fl_buffer_create(budget, (int64_t)bytes->size, out, error));
    for (size_t i = 0; i < bytes->size; i++)
        (*out)->data[i] = (uint8_t)~bytes->data[i];
    return FL_OK;
}

static fl_status decode(const fl_source *source, fl_source_work *work, fl_error *error) {
    const test_source *self = (const test_source *)source;
    for (fl_buffer *const *bytes = work->bytes; work->done < work->count; work->done++) {
        for (int column = 0; column < 2; column++) {
            if (!work->columns[column])
                continue;
            int64_t id =
                ((const int64_t *)(*bytes++)->data)[work->rows[work->done] % rows_in_range(self)];
            id = self->rows.block_rows > 0 ? ~id : id;
            if (self->rows.bad_every > 0 && id % self->rows.bad_every == 0)
                return FL_FAIL(error, FL_ERROR_DATA, "id %lld is bad", (long long)id);
            *(int64_t *)fl_column_slot(work->columns[column], work->slots[work->done]) = id;
        }
    }
    return FL_OK;
}

static const fl_source_class test_class = {.name = "test",
                                           .is_read = is_read,
                                           .plan = plan,
                                           .locate = locate,
                                           .expand_block = expand_block,
                                           .decode = decode};

fl_dataset *test_dataset(test_store *store, test_rows rows) {
    test_source *self = calloc(1, sizeof *self);
    if (!self)
        fail_at(__FILE__, __LINE__, "out of memory");
    *self = (test_source){
        {.class = &test_class, .storage = &store->storage, .rows = rows.count}, store, rows};
    fl_source *source = &self->base;
    source->identity = fl_hash((uint64_t)rows.first, (uint64_t)rows.count);
    source->prefers_blocks = rows.block_rows > 0;
    source->bytes = rows.count * (rows.claimed_bytes > 0 ? rows.claimed_bytes : 8);
    for (int64_t row = 0; rows.block_rows > 0 && row < rows.count; row += rows.block_rows)
        fl_vector_add(&source->block_starts, &row, sizeof row);
    OK(fl_schema_add(&source->schema, "id", &(fl_type){.dtype = FL_INT64}, &last_error));
    OK(fl_schema_add(&source->schema, "twin", &(fl_type){.dtype = FL_INT64}, &last_error));
    fl_dataset *dataset;
    OK(fl_dataset_from_source(source, &dataset, &last_error));
    return dataset;
}

fl_loader_options id_options(int64_t batch_size, fl_shuffle shuffle) {
    static const char *const id[] = {"id"};
    fl_loader_options options = FL_LOADER_OPTIONS;
    options.batch_size = batch_size;
    options.shuffle = shuffle;
    options.columns = (fl_names){id, 1};
    options.threads = 2;
    return options;
}

fl_loader *one_epoch(fl_dataset *dataset, const fl_loader_options *options,
                     const fl_allocator *allocator) {
    fl_loader_extras extras = fl_one_pass(0, fl_dataset_rows(dataset));
    extras.allocator = allocator;
    fl_loader *loader;
    OK(fl_loader_create_with(dataset, options, &extras, &loader, &last_error));
    return loader;
}
