/* One pass over some columns, in order, for those who learn from a dataset or keep its rows. */
#pragma once

#include "column/batch.h"
#include "column/numbers.h"
#include "dataset/dataset.h"

typedef struct fl_survey {
    fl_dataset *dataset;
    fl_names columns;
    const char *doing; /* for a progress bar */
    /* On the calling thread. The batches' lengths do not depend on the machine. */
    fl_status (*see)(void *context, int64_t first_row, const fl_batch *batch, fl_slots slots,
                     fl_error *error);
    void *context;
    /* Optional. The survey is on behalf of a loader with these options. It then keeps to its
     * threads and memory, refuses nulls as that does, and goes through ids instead of rows. */
    const fl_loader_options *loader;
} fl_survey;

/* It heeds the thread's watch. */
FL_CHECKED fl_status fl_survey_run(const fl_survey *survey, fl_error *error);
