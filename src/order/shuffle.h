/* One epoch's arrangement of all rows. In a window or local shuffle, each of the ranks that began
 * the epoch owns an even share of the positions. */
#pragma once

#include "order/order.h"
#include "order/permutation.h"

typedef struct fl_arrangement {
    fl_shuffle shuffle;
    int64_t rows, shares, window;
    uint64_t key;
    fl_permutation all_rows;
    /* With blocks: from position piece_starts[i] on come the rows from piece_rows[i] on. */
    int64_t piece_count;
    int64_t *piece_starts, *piece_rows;
} fl_arrangement;

FL_CHECKED fl_status fl_arrangement_init(fl_arrangement *arrangement, const fl_order *order,
                                         int64_t epoch, int64_t shares, fl_error *error);
void fl_arrangement_free(fl_arrangement *arrangement);
int64_t fl_arrangement_row(const fl_arrangement *arrangement, int64_t position);
