/* Reads the value of one cell. `heap` is the heap of the cell's row, and `dtype` is the type of the
 * cell's column, which must suit the cell. */
#pragma once

#include "table/table.h"
#include "table/tally.h"

/* Returns true for the types whose values these functions give exactly. Those are the types that a
 * column has unless the user chooses another. */
static inline bool fl_cells_hold_exactly(fl_dtype dtype) {
    return dtype == FL_FLOAT64 || dtype == FL_INT64 || dtype == FL_BOOL || dtype == FL_TEXT;
}

/* A null gives 0. In a column of integers the only possible FL_CELL_FLOAT64 is -0, which does too.
 */
static inline int64_t fl_cell_integer(fl_cell cell, const uint8_t *heap) {
    int64_t value = fl_cell_tag(cell) == 0 ? fl_cell_digits(cell) : 0;
    if (fl_cell_tag(cell) == FL_CELL_INT64)
        memcpy(&value, heap + fl_cell_offset(cell), sizeof value);
    return value;
}

/* A null gives NaN. */
static inline double fl_cell_real(fl_cell cell, const uint8_t *heap, fl_dtype dtype) {
    if (!fl_cell_is_long_number(cell))
        return fl_cell_decimal(cell);
    if (fl_cell_tag(cell) == FL_CELL_INT64 || !fl_dtype_is_float(dtype))
        return (double)fl_cell_integer(cell, heap);
    double value;
    memcpy(&value, heap + fl_cell_offset(cell), sizeof value);
    return value;
}

/* The result points into the heap or into the cell. For a null its `data` is NULL. */
static inline fl_bytes fl_cell_text(const fl_cell *cell, const uint8_t *heap) {
    if (fl_cell_tag(*cell) == FL_CELL_SHORT_TEXT)
        return (fl_bytes){(const uint8_t *)cell + 1, fl_cell_offset(*cell) & FL_CELL_TAG_MASK};
    if (fl_cell_tag(*cell) != FL_CELL_TEXT)
        return (fl_bytes){0};
    uint32_t size;
    memcpy(&size, heap + fl_cell_offset(*cell), sizeof size);
    return (fl_bytes){heap + fl_cell_offset(*cell) + sizeof size, size};
}

/* Returns the value's key in a tally, as fl_key_at does for a column. */
fl_bytes fl_cell_key(const fl_cell *cell, const uint8_t *heap, fl_dtype dtype, fl_key_room *room);

/* Does what fl_cell_real does, for cell number `index` of the first `count` rows. */
void fl_cells_to_reals(double *out, const fl_table_rows *rows, int64_t count, int index,
                       fl_dtype dtype);
