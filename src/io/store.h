/* Where bytes lie. A store lists folders, describes paths, and reads ranges in the background. */
#pragma once

#include "base/memory.h"
#include "base/task_pool.h"

typedef struct fl_entry {
    const char *name; /* when listing */
    bool is_folder;
    int64_t size;
    uint64_t identity; /* of a folder: equal for all paths that lead to it */
} fl_entry;

typedef struct fl_lister {
    void *context;
    /* A file that this turns down is not looked at further, which saves a round trip. */
    bool (*wants_file)(void *context, const char *name);
    fl_status (*add)(void *context, const fl_entry *entry, fl_error *error);
} fl_lister;

typedef struct fl_read {
    const char *path;
    int64_t object_size; /* as listed: an object that has changed since is an error */
    int64_t offset;
    fl_buffer *into; /* its size is the length of the range */
    /* Called exactly once, on another thread, and never from within submit or cancel. The read and
     * all that it points to must last until then. `error` is NULL on success. */
    void (*done)(struct fl_read *read, const fl_error *error);
    /* For the store, but for the priority. */
    fl_task task;
    atomic_bool cancelled;
} fl_read;

/* Messages give the cause; the caller adds the path. */
typedef struct fl_store {
    fl_status (*stat)(const struct fl_store *store, const char *path, fl_entry *out,
                      fl_error *error);
    /* In any order. */
    fl_status (*list)(const struct fl_store *store, const char *folder, const fl_lister *lister,
                      fl_error *error);
    /* A store may block the threads of `blocking`, and no others. */
    void (*submit)(const struct fl_store *store, fl_read *read, fl_task_pool *blocking);
    /* Hastens `done`, which may then report FL_ERROR_CANCELLED. */
    void (*cancel)(const struct fl_store *store, fl_read *read);
} fl_store;

extern const fl_store fl_local_store;

/* The store that serves a path, and the path in a form that outlasts a change of directory. The
 * caller frees `absolute`. */
FL_CHECKED fl_status fl_store_resolve(const char *path, const fl_store **store, char **absolute,
                                      fl_error *error);

/* "folder/name", or `name` if the folder is empty. NULL if memory ran out. */
char *fl_path_join(const char *folder, const char *name);
/* What follows the last slash. */
const char *fl_path_name(const char *path);
