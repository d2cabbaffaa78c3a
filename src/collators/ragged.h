/* A ragged row is lists of lists of numbers whose lengths differ, such as [[1, 2], [3]]. A column
 * holds such a row as a nested value, and Padded pads each of its lists. */
#pragma once

#include "collators/collator.h"

static inline bool fl_row_is_ragged(const fl_column *rows, int64_t slot) {
    return !rows->dense && fl_column_cell(rows, slot)->dtype == FL_NESTED;
}

/* Raises each length in `shape` to that of the row's longest list at that depth. */
void fl_ragged_measure(const fl_array *row, int ndim, int64_t *shape);

/* Where a ragged row goes in a block that is full of padding. */
typedef struct fl_ragged_target {
    uint8_t *block;
    fl_dtype dtype;
    int ndim;
    const int64_t *shape;
    fl_axes padded_axes; /* Along any other axis, a list must have the block's length. */
    bool padding_comes_first;
    /* The block is a mask. It has only the padded axes, and gets true in place of each number. */
    bool is_mask;
} fl_ragged_target;

/* A null list counts as an empty one. A null number becomes NaN, or is refused. */
FL_CHECKED fl_status fl_ragged_place(const fl_array *row, const fl_ragged_target *target,
                                     fl_error *error);
