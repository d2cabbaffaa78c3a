/* A scan is one pass, in order, over some columns of a dataset. It serves code that learns from a
 * dataset or keeps its rows. */
#pragma once

#include "column/numbers.h"
#include "loader/loader.h"

enum { FL_MOST_ROWS_IN_SCAN = 2048 };

typedef struct fl_scan {
    fl_dataset *dataset;
    fl_names columns;
    const char *doing; /* The label of the progress bar. */
    /* Optional. Is given each batch, on the calling thread. The lengths of the batches do not
     * depend on the machine, so neither do sums that are taken batch by batch. */
    fl_status (*see)(void *context, int64_t first_row, const fl_batch *batch, fl_slots slots,
                     fl_error *error);
    void *context;
    int64_t batch_size; /* Up to FL_MOST_ROWS_IN_SCAN, or 0 to have it suit the columns. */

    /* ---- For a scan that runs on behalf of a loader. Each field may be left at zero. */

    /* Optional. They replace the default, which is one pass over the dataset's rows. */
    const fl_loader_extras *extras;
    int64_t threads, memory_limit; /* With a limit, the lengths of the batches depend on it. */
    uint64_t seed;
    bool replaces_bad_rows; /* It replaces any number of them. */
} fl_scan;

/* Reports its progress to the thread's cancel scope, and stops if that scope is cancelled. */
FL_CHECKED fl_status fl_scan_run(const fl_scan *scan, fl_error *error);
