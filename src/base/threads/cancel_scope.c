#include "base/threads/cancel_scope.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/numbers.h"
#include "base/serial.h"

#define LONGEST_NAP (20 * FL_MILLISECOND)

static _Thread_local fl_cancel_scope current;
static _Thread_local fl_vector *recorded_warnings;

fl_cancel_scope fl_cancel_scope_swap(fl_cancel_scope scope) {
    fl_cancel_scope before = current;
    current = scope;
    return before;
}

bool fl_report_progress(const char *doing, int64_t done, int64_t total) {
    const fl_monitor *monitor = current.monitor;
    current.tripped =
        current.tripped || (current.stop && atomic_load(current.stop)) ||
        (monitor && monitor->progress && !monitor->progress(monitor->context, doing, done, total));
    return !current.tripped;
}

fl_status fl_check_wanted(fl_error *error) {
    return fl_report_progress(NULL, 0, 0)
               ? FL_OK
               : FL_FAIL(error, FL_ERROR_CANCELLED, "the call was cancelled");
}

fl_status fl_sleep(int64_t nanoseconds, fl_error *error) {
    for (int64_t end = fl_now() + nanoseconds; nanoseconds > 0; nanoseconds = end - fl_now()) {
        FL_TRY(fl_check_wanted(error));
        nanosleep(&(struct timespec){.tv_nsec = fl_min(nanoseconds, LONGEST_NAP)}, NULL);
    }
    return FL_OK;
}

void fl_warn(const char *format, ...) {
    fl_error warning;
    char text[sizeof warning.message];
    va_list values;
    va_start(values, format);
    vsnprintf(text, sizeof text, format, values);
    va_end(values);
    fl_error_set(&warning, FL_OK, "%s", text);
    if (recorded_warnings)
        fl_write_text(recorded_warnings, warning.message);
    if (!current.monitor || !current.monitor->warn)
        return;
    char *printable = fl_printable(warning.message);
    if (printable)
        current.monitor->warn(current.monitor->context, printable);
    free(printable);
}

void fl_record_warnings(fl_vector *record) { recorded_warnings = record; }
