#include "io/cache/work_lock.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/numbers.h"
#include "base/text.h"
#include "io/local/local.h"

#define BETWEEN_LOOKS (20 * FL_MILLISECOND)
/* A holder reports many times a second. One that is silent for this long has been suspended. */
#define LONGEST_SILENCE (10 * FL_SECOND)

/* The contents of the locked file. */
typedef struct report {
    int64_t done, total, written_at;
} report;

static bool relay_progress(void *context, const char *doing, int64_t done, int64_t total) {
    const fl_work_lock *lock = context;
    if (doing)
        fl_local_write(lock->file, 0, &(report){done, total, fl_now()}, sizeof(report));
    const fl_monitor *monitor = lock->monitor;
    return !monitor || !monitor->progress ||
           monitor->progress(monitor->context, doing, done, total);
}

static void relay_warning(void *context, const char *message) {
    const fl_monitor *monitor = ((const fl_work_lock *)context)->monitor;
    if (monitor && monitor->warn)
        monitor->warn(monitor->context, message);
}

/* Gives the thread's cancel scope another monitor, and returns the previous one. */
static const fl_monitor *swap_monitor(const fl_monitor *monitor) {
    fl_cancel_scope scope = fl_cancel_scope_swap((fl_cancel_scope){0});
    const fl_monitor *before = scope.monitor;
    scope.monitor = monitor;
    fl_cancel_scope_swap(scope);
    return before;
}

/* Returns FL_DECLINED if the caller should go on without the lock. */
static fl_status await_lock(int file, const char *waiting, fl_error *error) {
    report latest = {0}, read;
    for (int64_t heard_at = fl_now(); flock(file, LOCK_EX | LOCK_NB) != 0;) {
        if (errno != EWOULDBLOCK)
            return FL_DECLINED;
        if (pread(file, &read, sizeof read, 0) == sizeof read &&
            read.written_at != latest.written_at) {
            latest = read;
            heard_at = fl_now();
        }
        if (fl_now() - heard_at > LONGEST_SILENCE)
            return FL_DECLINED;
        int64_t total = fl_max(latest.total, 0);
        fl_report_progress(waiting, fl_clamp(latest.done, 0, total), total);
        FL_TRY(fl_sleep(BETWEEN_LOOKS, error));
    }
    /* A holder that has finished deletes the file. */
    struct stat facts;
    return fstat(file, &facts) == 0 && facts.st_nlink > 0 ? FL_OK : FL_DECLINED;
}

/* Closing alone would not release the lock if a child that was forked meanwhile has it open. */
static void unlock(fl_work_lock *lock) {
    flock(lock->file, LOCK_UN);
    close(lock->file);
    lock->file = -1;
}

fl_status fl_work_lock_take(fl_work_lock *lock, const char *shelf, fl_cache_key key,
                            const char *waiting, fl_error *error) {
    fl_label name;
    snprintf(name.text, sizeof name.text, "%016" PRIx64 "%016" PRIx64 ".lock", key.halves[0],
             key.halves[1]);
    lock->file = fl_cache_path(shelf, name.text, lock->path)
                     ? fl_cache_open(shelf, name.text, O_RDWR | O_CREAT)
                     : -1;
    if (lock->file < 0)
        return FL_OK;
    fl_status status = await_lock(lock->file, waiting, error);
    if (status != FL_OK) {
        unlock(lock);
        return status == FL_DECLINED ? FL_OK : status;
    }
    lock->relay = (fl_monitor){.context = lock, .progress = relay_progress, .warn = relay_warning};
    lock->monitor = swap_monitor(&lock->relay);
    return FL_OK;
}

void fl_work_lock_release(fl_work_lock *lock, fl_status status) {
    if (lock->file < 0)
        return;
    swap_monitor(lock->monitor);
    if (status != FL_ERROR_CANCELLED)
        unlink(lock->path);
    unlock(lock);
}
