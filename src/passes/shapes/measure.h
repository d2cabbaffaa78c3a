/* Finds the shape of every row of a column, for buckets and for packing. It takes the cheapest way
 * that is open:
 *  - A column whose type is a fixed shape needs no reading.
 *  - A column that comes straight from sources with a `row_shape` function is asked of those.
 *  - Any other column is made once, in a pass. The result is kept in the cache folder, so one of
 *    the processes that share that folder makes the pass while the others wait. The library cannot
 *    see into a callback, so a column that a callback makes is kept only under a key: either the
 *    request's, or that of a cache() or a materialize() that follows the callback.
 *  - In such a pass, image steps that come last only measure. See headers.h.
 *
 * A column whose shapes depend on a random step, or on a row's batch, is refused. */
#pragma once

#include "column/row_shapes.h"
#include "dataset/dataset.h"
#include "feedline_front.h"
#include "io/cache/folder.h"

typedef struct fl_measuring {
    fl_dataset *dataset;
    const char *column;
    const char *purpose; /* Names the caller in messages, such as "bucket_by" or "pack". */

    /* ---- Each of these may be left at zero. */

    const char *key;     /* As in fl_keep_options. */
    fl_bytes contents;   /* As in fl_keep_options. */
    fl_workers *workers; /* They must have been made for `dataset`. They are left running. */
    int64_t threads, memory_limit;
    /* A bad row is given another row's shape. Otherwise it fails the call. */
    bool accepts_bad_rows;
} fl_measuring;

/* The result has a row for each of the dataset's ids. It is the same in every process. The call
 * reports its progress to the thread's cancel scope, and stops if that scope is cancelled. */
FL_CHECKED fl_status fl_measure_shapes(const fl_measuring *request, fl_row_shapes *out,
                                       fl_error *error);
/* Gives a key that changes whenever the column may, for caching what is derived from the column.
 * Returns FL_DECLINED if the shapes themselves would not be cached. */
FL_CHECKED fl_status fl_measure_name(const fl_measuring *request, fl_cache_key *key,
                                     fl_error *error);
