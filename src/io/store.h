/* Where bytes lie. A store lists folders, describes paths, and reads ranges. */
#pragma once

#include "base/memory.h"
#include "base/serial.h"
#include "base/threads/task_pool.h"

typedef struct fl_entry {
    const char *name; /* when listing */
    bool is_folder;
    bool is_lost_folder; /* a broken link that is named as one would be */
    int64_t size;
    uint32_t version;  /* of a file: from its ETag or its time of change; 0 if it has none */
    uint64_t identity; /* of a folder: equal for all paths that lead to it */
} fl_entry;

typedef struct fl_lister {
    void *context;
    /* A file that this turns down is not looked at further, which saves a round trip. */
    bool (*wants_file)(void *context, const char *name);
    fl_status (*add)(void *context, const fl_entry *entry, fl_error *error);
} fl_lister;

#define FL_UNKNOWN_SIZE (-1)

/* A part of a file that is unlikely to stay the same if any other changes. */
typedef struct fl_file_sample {
    int64_t offset, size;
    uint64_t hash;
} fl_file_sample;

typedef struct fl_change_check {
    fl_file_sample sample;
    _Atomic uint32_t version; /* the latest in which the sample was found */
} fl_change_check;

/* As it was listed. One that has changed since is an error. A local file's version does not show
 * that, since each machine may have its own copy and files get touched: its size must be the same,
 * and its sample if it has a change check. */
typedef struct fl_object {
    const char *path;
    int64_t size;
    uint32_t version;
    fl_change_check *change_check; /* optional */
} fl_object;

typedef struct fl_read {
    fl_object object;
    int64_t offset;
    /* Its size is the length of the range. An object of unknown size is read whole, into a buffer
     * that the store creates from `budget`. */
    fl_buffer *into;
    fl_budget *budget;
    /* Called exactly once, on another thread, and never from within submit or cancel. The read and
     * all that it points to must last until then. `error` is NULL on success. */
    void (*done)(struct fl_read *read, const fl_error *error);
    /* For the store, but for the priority. */
    fl_task task;
    struct fl_storage *store;
    atomic_bool cancelled;
} fl_read;

/* Messages give the cause; the caller adds the path. Whatever waits heeds the thread's watch. */

typedef struct fl_store_class {
    fl_status (*stat)(fl_storage *store, const char *path, fl_entry *out, fl_error *error);
    /* In any order. */
    fl_status (*list)(fl_storage *store, const char *folder, const fl_lister *lister,
                      fl_error *error);
    /* On the calling thread. */
    fl_status (*read)(fl_storage *store, fl_object object, int64_t offset, void *data, size_t size,
                      fl_error *error);
    /* In the background. A store may block the threads of `blocking`, and no others. */
    void (*submit)(fl_storage *store, fl_read *read, fl_task_pool *blocking);
    /* Hastens `done`, which may then report FL_ERROR_CANCELLED. */
    void (*cancel)(fl_storage *store, fl_read *read);
    void (*destroy)(fl_storage *store);
} fl_store_class;

/* The first member of each class's own struct. */
struct fl_storage {
    const fl_store_class *class;
    fl_references references;
};

fl_storage *fl_storage_retain(fl_storage *store);
/* `given`, or if that is NULL one with the default options. */
FL_CHECKED fl_status fl_storage_choose(fl_storage *given, fl_storage **out, fl_error *error);
/* Its options, which hold no secret. */
void fl_storage_save(const fl_storage *store, fl_vector *out);
FL_CHECKED fl_status fl_storage_load(fl_reader *in, fl_storage **out, fl_error *error);

/* Reads into a new buffer that counts against no budget. */
FL_CHECKED fl_status fl_storage_read_buffer(fl_storage *store, fl_object object, int64_t offset,
                                            int64_t size, fl_buffer **out, fl_error *error);
