/* Lets a long wait deep inside a call notice that its result is no longer wanted, and lets the call
 * report progress and warnings.
 *
 * Each thread has a current cancel scope in thread-local storage. The code that starts a piece of
 * work installs a scope, so the functions in between do not have to pass it on. A thread that has
 * installed no scope is never cancelled. */
#pragma once

#include <stdatomic.h>

#include "base/vector.h"

typedef struct fl_cancel_scope {
    /* Another thread sets this flag to cancel the work. The pointer may be NULL. */
    const atomic_bool *stop;
    /* The user's progress and warning functions, or NULL. A monitor may be used only on the thread
     * that it was passed to. */
    const fl_monitor *monitor;
    /* True once a cancellation has been seen. The scope then stays cancelled. */
    bool tripped;
} fl_cancel_scope;

/* Installs `scope` on this thread. Returns the previous scope, which the caller must restore. */
fl_cancel_scope fl_cancel_scope_swap(fl_cancel_scope scope);

/* Reports progress to the scope's monitor, if it has one. Returns false once the work has been
 * cancelled, by the stop flag or by the monitor. */
bool fl_report_progress(const char *doing, int64_t done, int64_t total);
/* Fails with FL_ERROR_CANCELLED if the work has been cancelled. */
FL_CHECKED fl_status fl_check_wanted(fl_error *error);
/* Sleeps, but checks for cancellation every 20 ms and then fails as fl_check_wanted does. */
FL_CHECKED fl_status fl_sleep(int64_t nanoseconds, fl_error *error);
/* Passes a warning to the scope's monitor, with secrets removed and unprintable bytes escaped.
 * Without a monitor the warning is dropped. */
void fl_warn(const char *format, ...) FL_PRINTF(1, 2);
/* Also appends each later warning of this thread to `record`, as fl_write_text does, whether or not
 * there is a monitor. NULL ends the recording. */
void fl_record_warnings(fl_vector *record);
