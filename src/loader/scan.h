/* One pass over some columns, in order, for those who learn from a dataset or keep its rows. */
#pragma once

#include "column/batch.h"
#include "column/numbers.h"
#include "dataset/dataset.h"
#include "table/row_store.h"

typedef struct fl_scan {
    fl_dataset *dataset;
    fl_names columns;
    const char *doing; /* for a progress bar */
    /* On the calling thread. The batches' lengths do not depend on the machine. */
    fl_status (*see)(void *context, int64_t first_row, const fl_batch *batch, fl_slots slots,
                     fl_error *error);
    void *context;
    /* Or, in place of `see`, rows to be materialised by id, with no more threads and memory than
     * this. */
    fl_row_store *filled;
    int64_t threads, memory_limit;
} fl_scan;

/* It heeds the thread's watch. */
FL_CHECKED fl_status fl_scan_run(const fl_scan *scan, fl_error *error);
