/* Lets one process do a long piece of work while the others that want its result wait.
 *
 * A work lock is a locked file in the cache folder. Its holder writes the work's progress there,
 * and those who wait show that progress as their own. The lock only saves time. Several processes
 * do the work at once if no file can be locked, or if the holder fails or stops making progress. */
#pragma once

#include "base/threads/cancel_scope.h"
#include "io/cache/folder.h"

typedef struct fl_work_lock {
    int file; /* -1 if this process goes on without the lock */
    char path[PATH_MAX];
    /* While the lock is held, `relay` stands in for the thread's monitor. */
    fl_monitor relay;
    const fl_monitor *monitor;
} fl_work_lock;

/* Waits until no other process is doing the work that `key` names. The caller then looks for the
 * result, does the work if there is none, and releases the lock on the same thread. `waiting` is
 * the text for the progress bar. The call fails only if it is cancelled. */
FL_CHECKED fl_status fl_work_lock_take(fl_work_lock *lock, const char *shelf, fl_cache_key key,
                                       const char *waiting, fl_error *error);
/* `status` says how the work ended. Cancelled work passes to one of the waiting processes, as the
 * work of a killed process does. Otherwise they all go on at once. */
void fl_work_lock_release(fl_work_lock *lock, fl_status status);
