/* A column holds one value for each of a fixed number of rows. Sources and steps write columns, and
 * batches hand them to the user. There are two layouts:
 *
 * A dense column is one buffer with a slot of equal size for each row. It costs one allocation.
 *
 * Any other column has a cell for each row. A cell is an fl_array with its own shape and usually
 * its own buffer. A cell without data is a missing value.
 *
 * Different threads may write different rows at once. Writing a row releases the value that it
 * held. */
#pragma once

#include "base/bytes.h"
#include "base/memory.h"
#include "column/type.h"

typedef struct fl_column {
    fl_type type;
    int64_t rows;
    fl_budget *budget; /* what the column's buffers count against, or NULL */
    bool dense;
    int64_t row_bytes;  /* the size of a slot if the column is dense, and otherwise 0 */
    fl_buffer *storage; /* the slots if the column is dense, and otherwise the cells */
    /* If the column is dense and nullable, this has a flag for each row, which is true for a null.
     * The flags last as long as `storage`. Otherwise this is NULL. */
    bool *missing;
} fl_column;

/* Allocates a column. A dense column needs a fixed type, and its slots start uninitialised. Cells
 * start as missing values. On failure `column` is unchanged. */
FL_CHECKED fl_status fl_column_init(fl_column *column, const fl_type *type, int64_t rows,
                                    bool dense, fl_budget *budget, fl_error *error);
/* Like fl_column_init, but a dense column takes its storage from `output_allocator` if possible.
 * `output_allocator` may be NULL. */
FL_CHECKED fl_status fl_column_init_output(fl_column *column, const fl_type *type, int64_t rows,
                                           bool dense, fl_budget *budget,
                                           fl_output_allocator *output_allocator, fl_error *error);
/* Releases the column's buffers and zeroes it. Freeing a zeroed column does nothing. */
void fl_column_free(fl_column *column);

/* Returns the bytes that fl_column_init allocates for each slot or cell. */
int64_t fl_column_row_cost(const fl_type *type, bool dense);

/* Returns the address of a row in a dense column. */
static inline void *fl_column_slot(const fl_column *column, int64_t row) {
    return column->storage->data + row * column->row_bytes;
}

/* An empty list has no meaningful dtype or inner shape, so it suits any column of lists. */
static inline bool fl_array_is_empty_list(const fl_array *value) {
    return value->ndim == 1 && value->shape[0] == 0;
}

/* Returns a row's cell in a column that is not dense. The cell's dtype is set only if the
 * row is a nested value. */
static inline fl_array *fl_column_cell(const fl_column *column, int64_t row) {
    return (fl_array *)column->storage->data + row;
}

/* Returns a view of a row in either layout. The view holds no reference to its owner. Its `data` is
 * NULL if the value is missing. It has the column's dtype, unless it is a nested value. */
fl_array fl_column_get(const fl_column *column, int64_t row);

/* Makes room for a row of numbers of this shape, and sets `*data` to where the caller must write
 * them. Fails if the shape does not fit the column's type. */
FL_CHECKED fl_status fl_column_reserve(fl_column *column, int64_t row, const int64_t *shape,
                                       void **data, fl_error *error);
/* Makes room for a row of text or bytes in a column that is not dense, and sets `*data` to where
 * the caller must write it. */
FL_CHECKED fl_status fl_column_reserve_bytes(fl_column *column, int64_t row, int64_t size,
                                             void **data, fl_error *error);
/* Makes room for a row like `value`, and sets value->data to where the caller must write it. The
 * row takes the shape of `value` and a copy of its `missing` flags. For text, bytes or a nested
 * value, value->size gives the size. For numbers, the call computes value->size. A dense column
 * refuses `missing` flags. */
FL_CHECKED fl_status fl_column_reserve_like(fl_column *column, int64_t row, fl_array *value,
                                            fl_error *error);
/* Makes a row null. In a column of scalar floats the row becomes NaN instead. Fails if the type is
 * fixed and has no way to hold a null. */
FL_CHECKED fl_status fl_column_set_null(fl_column *column, int64_t row, fl_error *error);
/* Returns true if a numeric row has a null that a tensor cannot represent: either a null item, or a
 * whole row of fixed shape that is null. */
bool fl_column_lacks_number(const fl_column *column, int64_t row);
/* Sets the error for such a null, with advice on removing it. `name` is the column's name, or NULL
 * if the column is the input of a step. */
void fl_refuse_null(const fl_column *column, const char *name, fl_error *error);
/* Overwrites with NaN the items of a float array that `missing` flags, or every item if `missing`
 * is NULL. */
void fl_fill_with_nan(const fl_array *value, const bool *missing);
/* Sets a row of text or bytes to a part of `owner`, without copying. The column retains `owner`. */
void fl_column_share(fl_column *column, int64_t row, fl_buffer *owner, void *data, size_t size);
/* Points a row at `data` without copying. The memory must outlive the column. Returns false, and
 * does nothing, unless the column has cells of a fixed type. Only steps read such a column, so the
 * borrowed memory never reaches the user. */
bool fl_column_borrow(fl_column *column, int64_t row, const void *data);
/* Copies strings[i] to row rows[i], using a single buffer for all the strings. A string whose
 * `data` is NULL makes its row missing. */
FL_CHECKED fl_status fl_column_set_strings(fl_column *column, const int64_t *rows,
                                           const fl_bytes *strings, int64_t count, fl_error *error);
/* Copies a list of `count` strings to one row. `missing` flags the null items, and may be NULL.
 * `strings` may be NULL if every item is null. */
FL_CHECKED fl_status fl_column_set_list(fl_column *column, int64_t row, const fl_bytes *strings,
                                        int64_t count, const bool *missing, fl_error *error);
/* Copies `value` to a row. Numbers of another dtype are converted, but the call fails if a number
 * is out of range or would lose its fraction. A value without data makes the row missing, which
 * fails if the type is fixed and not nullable. */
FL_CHECKED fl_status fl_column_set(fl_column *column, int64_t row, const fl_array *value,
                                   fl_error *error);
/* Copies a row between columns as fl_column_set would. A single text or byte string is shared
 * instead of copied, because nothing modifies strings. */
FL_CHECKED fl_status fl_column_copy_row(fl_column *to, int64_t to_row, const fl_column *from,
                                        int64_t from_row, fl_error *error);
/* Releases a row's cell, which leaves the row missing. In a dense column, clears the row's null
 * flag. */
void fl_column_clear(fl_column *column, int64_t row);

/* Converts the column to the dense layout if all its cells are numbers with no nulls, and either
 * have one shape or can be padded with the type's filler. Otherwise the call succeeds and leaves
 * the column as it is. `output_allocator` may be NULL. */
FL_CHECKED fl_status fl_column_stack(fl_column *column, fl_output_allocator *output_allocator,
                                     fl_error *error);
/* Stops counting the column's buffers against the budget; see fl_buffer_hand_over. */
void fl_column_hand_over(fl_column *column);
