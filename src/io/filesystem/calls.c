#include "io/filesystem/calls.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/input_limits.h"
#include "base/numbers.h"
#include "base/threads/cancel_scope.h"
#include "base/threads/fork.h"
#include "base/threads/task_pool.h"

#define CANCEL_CHECK_INTERVAL (20 * FL_MILLISECOND)
enum { MOST_CONCURRENCY = 1024 };

/* ---- Mounts */

/* The threads of one process. A forked child leaves its parent's alone, and starts its own. */
typedef struct threads {
    unsigned generation;
    fl_task_pool *pool;
} threads;

struct fl_mount {
    fl_references references; /* Held by the owner and by each unfinished call. */
    fl_filesystem filesystem; /* The mount owns the name. */
    _Atomic(threads *) threads;
};

static fl_status check_filesystem(const fl_filesystem *filesystem, fl_error *error) {
    if (!filesystem->name || !filesystem->stat || !filesystem->read)
        return FL_REFUSE(error, "a filesystem needs a name, and the functions stat and read");
    if (filesystem->concurrency < 1 || filesystem->concurrency > MOST_CONCURRENCY)
        return FL_REFUSE(error, "a filesystem's concurrency must be from 1 to %d, not %d",
                         MOST_CONCURRENCY, filesystem->concurrency);
    return FL_OK;
}

static fl_status allocate_mount(fl_filesystem filesystem, fl_mount **out, fl_error *error) {
    FL_TRY(check_filesystem(&filesystem, error));
    fl_mount *mount = calloc(1, sizeof *mount);
    char *name = strdup(filesystem.name);
    if (!mount || !name) {
        free(mount);
        free(name);
        return FL_OUT_OF_MEMORY(error);
    }
    mount->filesystem = filesystem;
    mount->filesystem.name = name;
    *out = mount;
    return FL_OK;
}

fl_status fl_mount_create(const fl_filesystem *given, fl_mount **out, fl_error *error) {
    fl_filesystem filesystem = FL_FILESYSTEM_OPTIONS;
    FL_TRY(fl_options_merge(&filesystem, sizeof filesystem, given, error));
    fl_status status = allocate_mount(filesystem, out, error);
    if (status != FL_OK && filesystem.release)
        filesystem.release(filesystem.context);
    return status;
}

static void drop_mount(fl_mount *mount) {
    if (!fl_reference_drop(&mount->references))
        return;
    if (mount->filesystem.release)
        mount->filesystem.release(mount->filesystem.context);
    free((char *)mount->filesystem.name);
    free(mount);
}

/* This does not wait for the threads, because they may need a lock that the caller holds, such as
 * Python's. */
static void close_threads(threads *started) {
    if (started && started->generation == fl_process_generation())
        fl_task_pool_close(started->pool, 0);
    free(started);
}

void fl_mount_close(fl_mount *mount) {
    if (!mount)
        return;
    close_threads(atomic_load(&mount->threads));
    drop_mount(mount);
}

const fl_filesystem *fl_mount_filesystem(const fl_mount *mount) { return &mount->filesystem; }

static fl_status find_pool(fl_mount *mount, fl_task_pool **out, fl_error *error) {
    threads *present = atomic_load(&mount->threads);
    if (present && present->generation == fl_process_generation()) {
        *out = present->pool;
        return FL_OK;
    }
    threads *started = calloc(1, sizeof *started);
    if (!started)
        return FL_OUT_OF_MEMORY(error);
    started->generation = fl_process_generation();
    fl_status status = fl_task_pool_create("feedline-files", mount->filesystem.concurrency,
                                           mount->filesystem.host_thread, &started->pool, error);
    if (status == FL_OK && atomic_compare_exchange_strong(&mount->threads, &present, started)) {
        *out = started->pool;
        return FL_OK;
    }
    close_threads(started);
    if (status == FL_OK)
        *out = present->pool; /* Another thread was quicker. */
    return status;
}

/* ---- Replies */

struct fl_reply {
    fl_task task;
    fl_references references; /* Held by the waiting thread and by the task. */
    fl_mount *mount;
    fl_mount_function function;
    int64_t offset, size;

    pthread_mutex_t lock; /* Guards the fields below, and the results in `call`. */
    pthread_cond_t ended;
    fl_mount_call *call; /* NULL once nobody waits for the reply. */
    bool has_ended;
    fl_error failure; /* The first failure. Until there is one, its status is FL_OK. */
    char path[];
};

static bool is_wanted(const fl_reply *reply) {
    return reply->call && reply->failure.status == FL_OK;
}

/* The result is never 0, and follows the rule of fl_version_shows_changes. */
static uint32_t version_of(uint64_t place, const char *text) {
    return text && *text ? (uint32_t)fl_hash_text(place, text) | 1 : (uint32_t)place << 2 | 2;
}

/* Versions and identities end up in the keys of caches, so they cover the filesystem's name. */
static fl_status add_info(fl_reply *reply, const fl_file_info *info, fl_error *error) {
    const char *name = reply->function == FL_MOUNT_LIST ? info->name : "";
    if (!name || (reply->function == FL_MOUNT_LIST && (!*name || strchr(name, '/'))))
        return FL_REFUSE(error, "the filesystem listed \"%s\", which is not one name",
                         name ? name : "");
    if (!info->is_folder && info->size > FL_HUGE_SIZE)
        return FL_FAIL(error, FL_ERROR_DATA, "the filesystem gave an impossible size");
    uint64_t place = fl_hash_text(0, reply->mount->filesystem.name);
    fl_entry entry = {
        .is_folder = info->is_folder,
        .size = info->is_folder ? 0 : fl_max(info->size, FL_UNKNOWN_SIZE),
        .version = version_of(place, info->version),
        .identity = fl_hash_text(fl_hash_text(place, reply->path), name),
    };
    fl_vector_add(&reply->call->entries, &entry, sizeof entry);
    fl_vector_add(&reply->call->names, name, strlen(name) + 1);
    FL_TRY(fl_vector_check(&reply->call->entries, error));
    return fl_vector_check(&reply->call->names, error);
}

bool fl_reply_add_info(fl_reply *reply, const fl_file_info *info) {
    pthread_mutex_lock(&reply->lock);
    bool goes_on = is_wanted(reply) && add_info(reply, info, &reply->failure) == FL_OK;
    pthread_mutex_unlock(&reply->lock);
    return goes_on;
}

static fl_status add_bytes(fl_mount_call *call, const void *bytes, size_t size, fl_error *error) {
    int64_t start = call->received;
    call->received += (int64_t)size;
    if (call->size != FL_UNKNOWN_SIZE) {
        if (size > 0 && call->received <= call->size)
            memcpy(call->range + start, bytes, size);
        return FL_OK;
    }
    FL_TRY(fl_limit_check(FL_LIMIT_DOWNLOAD, call->received, "its size", error));
    fl_vector_add(&call->whole, bytes, size);
    return fl_vector_check(&call->whole, error);
}

bool fl_reply_add_bytes(fl_reply *reply, const void *bytes, size_t size) {
    pthread_mutex_lock(&reply->lock);
    bool goes_on =
        is_wanted(reply) && add_bytes(reply->call, bytes, size, &reply->failure) == FL_OK;
    pthread_mutex_unlock(&reply->lock);
    return goes_on;
}

static void drop_reply(fl_reply *reply) {
    if (!fl_reference_drop(&reply->references))
        return;
    pthread_cond_destroy(&reply->ended);
    pthread_mutex_destroy(&reply->lock);
    free(reply);
}

/* ---- Calls */

static fl_status call_function(fl_reply *reply, fl_error *error) {
    const fl_filesystem *filesystem = &reply->mount->filesystem;
    if (reply->function == FL_MOUNT_STAT)
        return filesystem->stat(filesystem->context, reply->path, reply, error);
    if (reply->function == FL_MOUNT_READ)
        return filesystem->read(filesystem->context, reply->path, reply->offset, reply->size, reply,
                                error);
    return filesystem->list ? filesystem->list(filesystem->context, reply->path, reply, error)
                            : FL_REFUSE(error, "its filesystem cannot list folders");
}

/* A status that is no error of the API's would mean something else inside the library. */
static void note_failure(fl_reply *reply, fl_status status, fl_error *given) {
    bool is_error = status >= FL_ERROR_ARGUMENT && status <= FL_ERROR_CANCELLED;
    given->message[sizeof given->message - 1] = '\0';
    fl_error_set(&reply->failure, is_error ? status : FL_ERROR_CALLBACK, "%s",
                 *given->message ? given->message : "its filesystem failed");
    reply->failure.tag = given->tag;
}

static void run_task(fl_task *task) {
    fl_reply *reply = FL_CONTAINER(task, fl_reply, task);
    pthread_mutex_lock(&reply->lock);
    bool was_wanted = is_wanted(reply);
    pthread_mutex_unlock(&reply->lock);
    fl_error error = {.row = -1};
    fl_status status = was_wanted ? call_function(reply, &error) : FL_OK;
    drop_mount(reply->mount);

    pthread_mutex_lock(&reply->lock);
    if (status != FL_OK && is_wanted(reply))
        note_failure(reply, status, &error);
    reply->has_ended = true;
    pthread_cond_signal(&reply->ended);
    pthread_mutex_unlock(&reply->lock);
    drop_reply(reply);
}

static fl_status await_reply(fl_reply *reply, fl_error *error) {
    fl_status status = FL_OK;
    pthread_mutex_lock(&reply->lock);
    while (!reply->has_ended && status == FL_OK) {
        if (fl_condition_wait(&reply->ended, &reply->lock, fl_now() + CANCEL_CHECK_INTERVAL))
            continue;
        pthread_mutex_unlock(&reply->lock);
        status = fl_check_wanted(error);
        pthread_mutex_lock(&reply->lock);
    }
    if (status == FL_OK && reply->failure.status != FL_OK)
        status = fl_error_copy(error, &reply->failure);
    reply->call = NULL;
    pthread_mutex_unlock(&reply->lock);
    return status;
}

fl_status fl_mount_run(fl_mount *mount, fl_mount_call *call, fl_error *error) {
    fl_mount_call_free(call);
    fl_task_pool *pool;
    FL_TRY(find_pool(mount, &pool, error));
    size_t path_size = strlen(call->path) + 1;
    fl_reply *reply = calloc(1, sizeof *reply + path_size);
    if (!reply)
        return FL_OUT_OF_MEMORY(error);
    *reply = (fl_reply){.task.run = run_task,
                        .mount = mount,
                        .function = call->function,
                        .offset = call->offset,
                        .size = call->size,
                        .call = call};
    memcpy(reply->path, call->path, path_size);
    pthread_mutex_init(&reply->lock, NULL);
    fl_condition_init(&reply->ended);
    fl_reference_add(&reply->references);
    fl_reference_add(&mount->references);
    fl_task_pool_submit(pool, &reply->task);
    fl_status status = await_reply(reply, error);
    drop_reply(reply);
    return status;
}

void fl_mount_call_free(fl_mount_call *call) {
    call->received = 0;
    fl_vector_free(&call->whole);
    fl_vector_free(&call->entries);
    fl_vector_free(&call->names);
}
