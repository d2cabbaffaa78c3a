/* Reads in the background. A request becomes a task that makes a blocking read. If the store sets a
 * part size, a long range becomes several tasks, and the last to finish completes the request. */
#include <stdlib.h>

#include "base/numbers.h"
#include "base/threads/cancel_scope.h"
#include "io/internal.h"

/* Reads up to `most` bytes of the request's range, beginning `start` bytes into that range. */
static fl_status read_some(fl_storage *storage, fl_read_request *read, int64_t start, int64_t most,
                           fl_error *error) {
    FL_TRY(fl_check_wanted(error));
    if (read->object.size == FL_UNKNOWN_SIZE)
        return fl_storage_read_whole(storage, read->object.path, read->budget, &read->into, error);
    return fl_storage_read(storage, read->object, read->offset + start, read->into->data + start,
                           (size_t)fl_min(most, (int64_t)read->into->size - start), error);
}

static fl_status read_until_cancelled(fl_read_request *read, int64_t start, int64_t most,
                                      fl_error *error) {
    fl_cancel_scope before = fl_cancel_scope_swap((fl_cancel_scope){.stop = &read->cancelled});
    fl_status status = read_some(read->storage, read, start, most, error);
    fl_cancel_scope_swap(before);
    return status;
}

typedef struct part {
    fl_task task;
    struct split_read *whole;
} part;

typedef struct split_read {
    fl_read_request *read;
    int64_t part_size;
    atomic_long unfinished;
    atomic_bool failed;
    fl_error failure; /* Written only by the first part that fails. */
    part parts[];
} split_read;

static void run_part(fl_task *task) {
    part *self = FL_CONTAINER(task, part, task);
    split_read *whole = self->whole;
    fl_read_request *read = whole->read;
    int64_t start = (self - whole->parts) * whole->part_size;
    fl_error error;
    if (read_until_cancelled(read, start, whole->part_size, &error) != FL_OK &&
        !atomic_exchange(&whole->failed, true)) {
        whole->failure = error;
        atomic_store(&read->cancelled, true);
    }
    if (atomic_fetch_sub(&whole->unfinished, 1) > 1)
        return;
    read->done(read, atomic_load(&whole->failed) ? &whole->failure : NULL);
    free(whole);
}

static bool has_parts(const fl_read_request *read, int64_t part_size) {
    return part_size > 0 && read->into && (int64_t)read->into->size > part_size;
}

/* Returns false, having submitted nothing, if the range fits in one part or memory ran out. */
static bool submit_in_parts(fl_read_request *read, int64_t part_size, fl_task_pool *blocking) {
    if (!has_parts(read, part_size))
        return false;
    int64_t count = fl_divide_up((int64_t)read->into->size, part_size);
    split_read *whole = calloc(1, sizeof *whole + (size_t)count * sizeof(part));
    if (!whole)
        return false;
    whole->read = read;
    whole->part_size = part_size;
    atomic_init(&whole->unfinished, count);
    for (int64_t i = 0, priority = read->task.priority; i < count; i++) {
        whole->parts[i] = (part){.task = {.run = run_part, .priority = priority}, .whole = whole};
        fl_task_pool_submit(blocking, &whole->parts[i].task);
    }
    return true;
}

static void run_read(fl_task *task) {
    fl_read_request *read = FL_CONTAINER(task, fl_read_request, task);
    fl_error error;
    read->done(read, read_until_cancelled(read, 0, INT64_MAX, &error) == FL_OK ? NULL : &error);
}

void fl_storage_submit(fl_storage *storage, fl_read_request *read, fl_task_pool *blocking) {
    fl_store *store = fl_storage_route(storage, read->object.path);
    read->storage = storage;
    if (store->class->submit) {
        store->class->submit(store, read, blocking);
    } else if (!submit_in_parts(read, store->class->part_size, blocking)) {
        read->task.run = run_read;
        fl_task_pool_submit(blocking, &read->task);
    }
}

bool fl_storage_is_one_call(const fl_storage *storage, const fl_read_request *read) {
    const fl_store_class *class = fl_storage_route(storage, read->object.path)->class;
    return !class->submit && !has_parts(read, class->part_size);
}

fl_status fl_storage_read_now(fl_storage *storage, fl_read_request *read, fl_error *error) {
    return read_some(storage, read, 0, INT64_MAX, error);
}

void fl_storage_cancel(fl_storage *storage, fl_read_request *read) {
    fl_store *store = fl_storage_route(storage, read->object.path);
    atomic_store(&read->cancelled, true);
    if (store->class->cancel)
        store->class->cancel(store, read);
}

int64_t fl_storage_most_remote_reads(void) {
    int64_t most = INT64_MAX;
    for (int i = 0; i < FL_STORE_CLASS_COUNT; i++)
        if (fl_store_classes[i]->most_reads)
            most = fl_min(most, fl_store_classes[i]->most_reads());
    return most;
}
