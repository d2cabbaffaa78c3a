/* Lets a long wait deep inside a call notice that nobody wants the result any more. Each thread has
 * a watch, which whoever starts its work sets, so that nothing in between has to pass it on. */
#pragma once

#include <stdatomic.h>

#include "base/error.h"

typedef struct fl_cancel_scope {
    const atomic_bool *stop;   /* may be NULL */
    const fl_monitor *monitor; /* likewise; only on the thread that was given it */
    bool tripped;
} fl_cancel_scope;

/* Returns the watch to put back afterwards. */
fl_cancel_scope fl_cancel_scope_swap(fl_cancel_scope watch);

/* Tells the monitor, if there is one. False once the work is not wanted. */
bool fl_report_progress(const char *doing, int64_t done, int64_t total);
FL_CHECKED fl_status fl_check_wanted(fl_error *error);
FL_CHECKED fl_status fl_sleep(int64_t nanoseconds, fl_error *error);
/* Passes a warning to the monitor, if there is one. */
void fl_warn(const char *format, ...) FL_PRINTF(1, 2);
