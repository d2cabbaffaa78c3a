/* A batching cuts the rows that are left in an epoch into steps, and each step into the ranks'
 * batches. It deals only in counts: which row lies at each position is the sequence's business.
 *
 * Every batching must give all ranks the same number of steps. At each step but the last, all ranks
 * must take the same number of rows. A batching is immutable. */
#pragma once

#include "order/order.h"
#include "order/split.h"

/* A batching makes this the first member of its own struct, which free() can release. */
typedef struct fl_batching {
    int64_t steps;
    /* This many ranks, the last ones, have no row in the last step. Each repeats another's row. */
    int64_t repeated_rows;
    /* Returns the rows that each rank has taken before a step. */
    int64_t (*taken_before)(const struct fl_batching *batching, int64_t step);
    /* Returns a rank's part of the rows of a step, counted from the step's first row. */
    fl_span (*rank_rows)(const struct fl_batching *batching, int64_t step, int64_t rank);
    /* Returns the length of the batch that holds this many real rows, padding included. */
    int64_t (*padded_rows)(const struct fl_batching *batching, int64_t real_rows);
} fl_batching;

/* Makes batches of the order's `batch_size`, for an epoch in which `rows_done` rows have been
 * handed over already. If some rank would be left with an empty batch, a whole epoch is refused,
 * and the rest of an epoch repeats rows. */
FL_CHECKED fl_status fl_fixed_batching_create(const fl_order *order, int64_t rows_done,
                                              fl_batching **out, fl_error *error);
