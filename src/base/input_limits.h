/* Limits on the size of input, so that a damaged or hostile file is refused before it costs time or
 * memory. The limits apply to the whole process. An environment variable can change each limit;
 * input_limits.c lists the variables and the defaults. */
#pragma once

#include "base/error.h"

typedef enum fl_limit {
    FL_LIMIT_PIXELS,           /* pixels in an image or a video frame */
    FL_LIMIT_ROW,              /* bytes that are read for one row */
    FL_LIMIT_PAGE,             /* bytes in a Parquet page */
    FL_LIMIT_FOOTER,           /* bytes in a Parquet footer */
    FL_LIMIT_NESTING,          /* levels of nesting in a Parquet schema */
    FL_LIMIT_CSV_ROW,          /* bytes in a CSV record */
    FL_LIMIT_DOWNLOAD,         /* bytes in a file that is fetched whole */
    FL_LIMIT_UNSIZED_DOWNLOAD, /* the same, if the server did not announce the size */
    FL_LIMITS
} fl_limit;

/* The environment cannot raise FL_LIMIT_CSV_ROW and FL_LIMIT_NESTING above these values. */
#define FL_MOST_CSV_ROW (INT64_C(1) << 30)
enum { FL_MOST_NESTING = 250 };

/* Reloads every limit from the environment, and refuses a value that is out of range. Call this on
 * the user's thread, when a dataset or a loader is opened. Other threads must not read the
 * environment, because the trainer may be changing it. */
FL_CHECKED fl_status fl_limits_read(fl_error *error);
/* Returns the limit that is in force. Any thread may call this. */
int64_t fl_limit_value(fl_limit limit);
/* Fails with FL_ERROR_DATA if `amount` is over the limit. The message reads "<subject> is over the
 * limit of ...", and names the variable that raises the limit. */
FL_CHECKED fl_status fl_limit_check(fl_limit limit, int64_t amount, const char *subject,
                                    fl_error *error);
