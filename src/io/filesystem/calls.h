/* Calls the functions of a caller's fl_filesystem, on threads that do nothing else.
 *
 * Nothing can interrupt those functions. So the thread that needs the answer only waits, and walks
 * away when it is cancelled. The function then runs to its end, and its reply is dropped. */
#pragma once

#include "base/memory.h"
#include "base/vector.h"
#include "io/object.h"

/* A filesystem and its threads. Any thread may use it, in forked children too. */
typedef struct fl_mount fl_mount;

/* Copies `given`, and owns its context even if this call fails. No thread starts yet. */
FL_CHECKED fl_status fl_mount_create(const fl_filesystem *given, fl_mount **out, fl_error *error);
/* Returns at once. The context is released when its last call has ended. `mount` may be NULL. */
void fl_mount_close(fl_mount *mount);
const fl_filesystem *fl_mount_filesystem(const fl_mount *mount);

typedef enum fl_mount_function { FL_MOUNT_STAT, FL_MOUNT_LIST, FL_MOUNT_READ } fl_mount_function;

/* The arguments of one call, and what it replied. */
typedef struct fl_mount_call {
    fl_mount_function function;
    const char *path;
    int64_t offset, size; /* A read's range. The size is FL_UNKNOWN_SIZE for the whole file. */
    uint8_t *range;       /* Receives the bytes of a range. */

    int64_t received;  /* The bytes that were replied, which may be more than `range` took. */
    fl_vector whole;   /* The bytes of a whole file. */
    fl_vector entries; /* Of fl_entry. Their names are not set. */
    fl_vector names;   /* The name of each entry, ending in a zero byte. */
} fl_mount_call;

/* Makes the call and waits for it, unless the thread's cancel scope ends the wait. The results of
 * an earlier try are discarded first. Call fl_mount_call_free afterwards, on failure too. */
FL_CHECKED fl_status fl_mount_run(fl_mount *mount, fl_mount_call *call, fl_error *error);
void fl_mount_call_free(fl_mount_call *call);
