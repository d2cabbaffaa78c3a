/* The store that users have: it sends each path to the file system or to the network. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/numbers.h"
#include "base/threads/cancel_scope.h"
#include "base/threads/fork.h"
#include "io/local/local.h"
#include "io/path.h"
#include "io/s3/s3.h"

/* One connection to S3 gives about 100 MB/s, so a longer range is fetched in parts at once. */
#define PART_SIZE (8 * FL_MIB)

typedef struct storage {
    fl_storage base;
    fl_remote remote;
} storage;

static fl_remote *remote_of(fl_storage *store) { return &((storage *)store)->remote; }

static fl_status stat_path(fl_storage *store, const char *path, fl_entry *out, fl_error *error) {
    return fl_path_is_remote(path) ? fl_remote_stat(remote_of(store), path, out, error)
                                   : fl_local_stat(path, out, error);
}

static fl_status list_folder(fl_storage *store, const char *folder, const fl_lister *lister,
                             fl_error *error) {
    if (fl_path_is_web(folder))
        return FL_REFUSE(error, "a web server cannot be listed; name the files");
    return fl_path_is_remote(folder) ? fl_s3_list(remote_of(store), folder, lister, error)
                                     : fl_local_list(folder, lister, error);
}

static fl_status read_range(fl_storage *store, fl_object object, int64_t offset, void *data,
                            size_t size, fl_error *error) {
    return fl_path_is_remote(object.path)
               ? fl_remote_read(remote_of(store), object, offset, data, size, error)
               : fl_local_read(object, offset, data, size, error);
}

static fl_status read_whole(fl_read *read, fl_error *error) {
    const char *path = read->object.path;
    return fl_path_is_remote(path) ? fl_remote_read_whole(remote_of(read->store), path,
                                                          read->budget, &read->into, error)
                                   : fl_local_read_whole(path, read->budget, &read->into, error);
}

/* The bytes of the read from `start`, `most` at most. */
static fl_status read_some(fl_read *read, int64_t start, int64_t most, fl_error *error) {
    fl_cancel_scope before = fl_cancel_scope_swap((fl_cancel_scope){.stop = &read->cancelled});
    fl_status status = fl_check_wanted(error);
    if (status == FL_OK && read->object.size == FL_UNKNOWN_SIZE)
        status = read_whole(read, error);
    else if (status == FL_OK)
        status =
            read_range(read->store, read->object, read->offset + start, read->into->data + start,
                       (size_t)fl_min(most, (int64_t)read->into->size - start), error);
    fl_cancel_scope_swap(before);
    return status;
}

typedef struct part {
    fl_task task;
    struct split_read *whole;
} part;

typedef struct split_read {
    fl_read *read;
    atomic_long unfinished;
    atomic_bool failed;
    fl_error failure; /* the first part's to fail */
    part parts[];
} split_read;

static void run_part(fl_task *task) {
    part *self = FL_CONTAINER(task, part, task);
    split_read *whole = self->whole;
    fl_read *read = whole->read;
    fl_error error;
    if (read_some(read, (self - whole->parts) * PART_SIZE, PART_SIZE, &error) != FL_OK &&
        !atomic_exchange(&whole->failed, true)) {
        whole->failure = error;
        atomic_store(&read->cancelled, true);
    }
    if (atomic_fetch_sub(&whole->unfinished, 1) > 1)
        return;
    read->done(read, atomic_load(&whole->failed) ? &whole->failure : NULL);
    free(whole);
}

static bool submit_in_parts(fl_read *read, fl_task_pool *blocking) {
    int64_t count = read->into ? fl_divide_up((int64_t)read->into->size, PART_SIZE) : 0;
    split_read *whole = count > 1 && fl_path_is_remote(read->object.path)
                            ? calloc(1, sizeof *whole + (size_t)count * sizeof(part))
                            : NULL;
    if (!whole)
        return false;
    whole->read = read;
    atomic_init(&whole->unfinished, count);
    for (int64_t i = 0, priority = read->task.priority; i < count; i++) {
        whole->parts[i] = (part){{run_part, priority}, whole};
        fl_task_pool_submit(blocking, &whole->parts[i].task);
    }
    return true;
}

static void run_read(fl_task *task) {
    fl_read *read = FL_CONTAINER(task, fl_read, task);
    fl_error error;
    read->done(read, read_some(read, 0, INT64_MAX, &error) == FL_OK ? NULL : &error);
}

static void submit(fl_storage *store, fl_read *read, fl_task_pool *blocking) {
    read->store = store;
    read->task.run = run_read;
    if (!submit_in_parts(read, blocking))
        fl_task_pool_submit(blocking, &read->task);
}

static void cancel(fl_storage *store, fl_read *read) { atomic_store(&read->cancelled, true); }

static void destroy(fl_storage *store) {
    explicit_bzero(&remote_of(store)->credentials, sizeof(fl_credentials));
    free(store);
    fl_http_leave();
}

static const fl_store_class storage_class = {stat_path, list_folder, read_range,
                                             submit,    cancel,      destroy};

static fl_status copy_option(const char *name, const char *value, char *to, size_t size,
                             fl_error *error) {
    if ((size_t)snprintf(to, size, "%s", value ? value : "") >= size)
        return FL_REFUSE(error, "%s may have at most %zu bytes", name, size - 1);
    return FL_OK;
}

static fl_status take_options(fl_remote *remote, const fl_storage_options *options,
                              fl_error *error) {
    FL_TRY(copy_option("endpoint", options->endpoint, remote->endpoint, sizeof remote->endpoint,
                       error));
    FL_TRY(copy_option("region", options->region, remote->region, sizeof remote->region, error));
    FL_TRY(
        copy_option("profile", options->profile, remote->profile, sizeof remote->profile, error));
    FL_TRY(fl_s3_check_settings(remote->endpoint, remote->region, error));
    if (options->retries < 0 || options->disk_cache < 0)
        return FL_REFUSE(error, "retries and disk_cache cannot be negative");
    if (!(options->timeout > 0 && options->timeout <= 86400))
        return FL_REFUSE(error, "timeout must be over 0 and at most 86400 seconds, not %g",
                         options->timeout);
    remote->anonymous = options->anonymous;
    remote->retries = options->retries;
    remote->patience = (int64_t)(options->timeout * FL_SECOND);
    fl_disk_cache_init(&remote->cache, fl_min(options->disk_cache, FL_HUGE_SIZE));
    return FL_OK;
}

fl_status fl_storage_create(const fl_storage_options *given, fl_storage **out, fl_error *error) {
    fl_storage_options options = FL_STORAGE_OPTIONS;
    FL_TRY(fl_options_merge(&options, sizeof options, given, error));
    storage *self = calloc(1, sizeof *self);
    if (!self)
        return FL_OUT_OF_MEMORY(error);
    fl_http_join();
    self->base.class = &storage_class;
    self->remote.generation = fl_process_generation();
    pthread_mutex_init(&self->remote.lock, NULL);
    fl_status status = take_options(&self->remote, &options, error);
    if (status == FL_OK)
        *out = &self->base;
    else
        fl_storage_release(&self->base);
    return status;
}

fl_storage *fl_storage_retain(fl_storage *store) {
    fl_reference_add(&store->references);
    return store;
}

void fl_storage_release(fl_storage *store) {
    if (store && fl_reference_drop(&store->references) && store->class->destroy)
        store->class->destroy(store);
}

fl_status fl_storage_choose(fl_storage *given, fl_storage **out, fl_error *error) {
    if (!given)
        return fl_storage_create(NULL, out, error);
    *out = fl_storage_retain(given);
    return FL_OK;
}

void fl_storage_save(const fl_storage *store, fl_vector *out) {
    const fl_remote *remote = &((const storage *)store)->remote;
    fl_write_text(out, remote->endpoint);
    fl_write_text(out, remote->region);
    fl_write_text(out, remote->profile);
    fl_write_number(out, remote->anonymous);
    fl_write_number(out, remote->retries);
    fl_write_number(out, remote->patience);
    fl_write_number(out, remote->cache.cap);
}

fl_status fl_storage_load(fl_reader *in, fl_storage **out, fl_error *error) {
    fl_storage_options options = FL_STORAGE_OPTIONS;
    options.endpoint = fl_read_text(in);
    options.region = fl_read_text(in);
    options.profile = fl_read_text(in);
    options.anonymous = fl_read_bounded(in, 0, 1);
    options.retries = fl_read_number(in);
    options.timeout = (double)fl_read_number(in) / FL_SECOND;
    options.disk_cache = fl_read_number(in);
    FL_TRY(fl_reader_check(in, error));
    return fl_storage_create(&options, out, error);
}

fl_status fl_storage_read_buffer(fl_storage *store, fl_object object, int64_t offset, int64_t size,
                                 fl_buffer **out, fl_error *error) {
    FL_TRY(fl_check_wanted(error));
    fl_buffer *bytes;
    FL_TRY(fl_buffer_create(NULL, size, &bytes, error));
    fl_status status = store->class->read(store, object, offset, bytes->data, bytes->size, error);
    if (status == FL_OK)
        *out = bytes;
    else
        fl_buffer_release(bytes);
    return status;
}
