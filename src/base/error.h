/* Error reporting. A function that fails returns a status, and writes a message into an fl_error
 * that its caller owns. Each layer on the way up prefixes what it knows, such as the file or
 * column.
 *
 * Nothing here allocates, so a message that is too long is cut short. `error` may always be NULL.
 * Passwords, and the queries of web addresses, are removed from any URL in a message. */
#pragma once

#include "feedline.h"

#define FL_PRINTF(format_at, values_at) __attribute__((format(printf, format_at, values_at)))

/* These statuses pass between the library's own functions, and never reach a caller of the API. */

/* The function does not handle this input. This is not a failure: the caller uses another
 * method. */
#define FL_DECLINED ((fl_status)13)
/* The function needs more input before it can give a result. */
#define FL_NEED_INPUT ((fl_status)14)
/* Another process is doing this work. The caller may ask again later. */
#define FL_BUSY ((fl_status)15)
/* A row's link cannot be reached, and the user wants that to be a bad row. The engine reports it as
 * an FL_ERROR_IO that names the row. */
#define FL_UNREACHABLE ((fl_status)16)

/* Makes the call, and returns its status from the enclosing function unless it is FL_OK. */
#define FL_TRY(call)                                                                               \
    do {                                                                                           \
        fl_status tried_ = (call);                                                                 \
        if (tried_ != FL_OK)                                                                       \
            return tried_;                                                                         \
    } while (0)

/* Sets the error and evaluates to `status`. This is a macro so that the compiler and the static
 * analyser can see which status results. */
#define FL_FAIL(error, status, ...) (fl_error_set(error, status, __VA_ARGS__), (fl_status)(status))
#define FL_REFUSE(error, ...) FL_FAIL(error, FL_ERROR_ARGUMENT, __VA_ARGS__)
#define FL_OUT_OF_MEMORY(error) FL_FAIL(error, FL_ERROR_MEMORY, "out of memory")

/* Returns true if a failure to make a row makes that row bad, and says nothing of other rows. */
static inline bool fl_is_fault_of_row(fl_status status) {
    return status != FL_ERROR_IO && status != FL_ERROR_MEMORY && status != FL_ERROR_CANCELLED;
}

/* Replaces the status and the message, and resets the error's row and tag. */
void fl_error_set(fl_error *error, fl_status status, const char *format, ...) FL_PRINTF(3, 4);
/* Puts the formatted text and ": " before the message. */
void fl_error_prefix(fl_error *error, const char *format, ...) FL_PRINTF(2, 3);
void fl_error_append(fl_error *error, const char *format, ...) FL_PRINTF(2, 3);
/* Sets the message to "<doing>: <the system's reason>". Returns the status that corresponds to
 * `code`, which is an errno value. */
fl_status fl_error_from_errno(fl_error *error, int code, const char *doing);
/* Copies `source` to `error`, and returns the status of `source`. */
fl_status fl_error_copy(fl_error *error, const fl_error *source);

/* Copies a caller's options over `defaults`, a struct of `size` bytes. `given` starts with its own
 * struct_size, so the fields that an older header lacks keep their defaults. A NULL `given` changes
 * nothing. Options from a newer header are refused. */
FL_CHECKED fl_status fl_options_merge(void *defaults, size_t size, const void *given,
                                      fl_error *error);
