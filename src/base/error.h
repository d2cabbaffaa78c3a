/* A status, plus a message in memory that the caller owns. Each layer prefixes what it knows. */
#pragma once

#include "feedline.h"

#define FL_PRINTF(format_at, values_at) __attribute__((format(printf, format_at, values_at)))

/* These statuses pass between the library's own functions, and never reach a caller of the API. */

/* The function does not handle this input. It is no failure: the caller goes another way. */
#define FL_DECLINED ((fl_status)13)
/* The function needs more input before it can give a result. */
#define FL_NEED_INPUT ((fl_status)14)
/* Another process is doing this work. The caller may ask again later. */
#define FL_BUSY ((fl_status)15)

#define FL_TRY(call)                                                                               \
    do {                                                                                           \
        fl_status tried_ = (call);                                                                 \
        if (tried_ != FL_OK)                                                                       \
            return tried_;                                                                         \
    } while (0)

/* A macro, so that the compiler and the analyser can see that the result is `status`. */
#define FL_FAIL(error, status, ...) (fl_error_set(error, status, __VA_ARGS__), (fl_status)(status))
#define FL_REFUSE(error, ...) FL_FAIL(error, FL_ERROR_ARGUMENT, __VA_ARGS__)
#define FL_OUT_OF_MEMORY(error) FL_FAIL(error, FL_ERROR_MEMORY, "out of memory")

void fl_error_set(fl_error *error, fl_status status, const char *format, ...) FL_PRINTF(3, 4);
/* Puts "context: " before the message. */
void fl_error_prefix(fl_error *error, const char *format, ...) FL_PRINTF(2, 3);
void fl_error_append(fl_error *error, const char *format, ...) FL_PRINTF(2, 3);
/* Sets "doing: the system's reason" and returns the status that fits `code`, an errno. */
fl_status fl_error_from_errno(fl_error *error, int code, const char *doing);
/* Copies `source` if there is somewhere to copy it, and returns its status. */
fl_status fl_error_copy(fl_error *error, const fl_error *source);

/* Lays the caller's options over `defaults`, whichever release's header they were built with. */
FL_CHECKED fl_status fl_options_merge(void *defaults, size_t size, const void *given,
                                      fl_error *error);
