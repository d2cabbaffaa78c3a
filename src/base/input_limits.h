/* Bounds on input, so that a damaged or hostile file is refused before it costs time or memory.
 * Each can be changed by a variable of the environment. */
#pragma once

#include "base/error.h"

typedef enum fl_limit {
    FL_LIMIT_PIXELS,
    FL_LIMIT_ROW,
    FL_LIMIT_PAGE,
    FL_LIMIT_FOOTER,
    FL_LIMIT_NESTING,
    FL_LIMIT_CSV_ROW,
    FL_LIMIT_DOWNLOAD,
    FL_LIMIT_UNSIZED_DOWNLOAD,
    FL_LIMITS
} fl_limit;

/* The most that the variables can ask for. */
#define FL_MOST_CSV_ROW (INT64_C(1) << 30)
enum { FL_MOST_NESTING = 250 };

/* Called where the user opens a dataset or a loader. Other threads must keep off the environment,
 * which the trainer may be changing. */
FL_CHECKED fl_status fl_limits_read(fl_error *error);
int64_t fl_limit_value(fl_limit limit);
/* Past the limit it fails, with "`subject` is over the limit of ..." and how to raise that. */
FL_CHECKED fl_status fl_limit_check(fl_limit limit, int64_t amount, const char *subject,
                                    fl_error *error);
