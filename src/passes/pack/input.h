/* Reads tokens from the dataset that is being packed. A pack needs parts of many rows, so the
 * pack's source reads them itself, on the engine thread that makes the pack.
 *
 * That suits only rows that are cheap to reach one by one, and that no step has to compute. Such
 * rows come from a source with `read_slices`, from a source that reads no ranges, or from a step
 * that has stored them. */
#pragma once

#include "plan/plan.h"

/* The tokens, and the labels if they have a column of their own. */
enum { FL_MOST_PACKED_COLUMNS = 2 };

/* Output n of the plan is column n. */
FL_CHECKED fl_status fl_pack_input_plan(fl_dataset *dataset, fl_names columns, const fl_plan **out,
                                        fl_error *error);
/* Returns true if the other functions can read this plan. */
bool fl_pack_input_is_direct(const fl_plan *plan);

/* These two do for the input what `warm_up` and `make_rows` do for a source. */
FL_CHECKED fl_status fl_pack_input_warm_up(const fl_plan *plan, fl_error *error);
FL_CHECKED fl_status fl_pack_input_make_rows(const fl_plan *plan, int64_t rows, fl_workers *workers,
                                             fl_error *error);

/* A part of one row, and where it goes in a pack. */
typedef struct fl_wanted_tokens {
    int64_t row, row_length;
    fl_span tokens;
    /* The place for each of the plan's outputs. An output is NULL for all of a read's rows, or for
     * none. */
    int64_t *out[FL_MOST_PACKED_COLUMNS];
} fl_wanted_tokens;

typedef struct fl_pack_read {
    const fl_plan *plan;
    const fl_wanted_tokens *wanted;
    int64_t count;
    fl_budget *budget;
    int64_t bytes_read; /* The call adds to this. */
} fl_pack_read;

/* An error names the row at fault. */
FL_CHECKED fl_status fl_pack_input_read(fl_pack_read *read, fl_error *error);
