/* The values of some rows. Sources and steps write them, and batches hand them over.
 *
 * A dense column is one buffer with a slot for each row. Any other has a cell for each row, with a
 * buffer and a shape of its own; a cell without a buffer is a missing value. Different threads may
 * write different rows at once. */
#pragma once

#include "base/bytes.h"
#include "base/memory.h"
#include "column/type.h"

typedef struct fl_column {
    fl_type type;
    int64_t rows;
    fl_budget *budget;
    bool dense;
    int64_t row_bytes;  /* if dense */
    fl_buffer *storage; /* the values if dense, else an fl_array for each row */
    bool *missing;      /* for each row, if it is dense and nullable; in `storage` too */
} fl_column;

/* `dense` needs a fixed type. A zeroed column can be freed. */
FL_CHECKED fl_status fl_column_init(fl_column *column, const fl_type *type, int64_t rows,
                                    bool dense, fl_budget *budget, fl_error *error);
/* The same, with its storage from `output_allocator` if that can be. */
FL_CHECKED fl_status fl_column_init_output(fl_column *column, const fl_type *type, int64_t rows,
                                           bool dense, fl_budget *budget,
                                           fl_output_allocator *output_allocator, fl_error *error);
void fl_column_free(fl_column *column);

/* The bytes that fl_column_init takes for each row. */
int64_t fl_column_row_cost(const fl_type *type, bool dense);

static inline void *fl_column_slot(const fl_column *column, int64_t row) {
    return column->storage->data + row * column->row_bytes;
}

/* It has no type or shape worth the name, so it suits any column of lists. */
static inline bool fl_array_is_empty_list(const fl_array *value) {
    return value->ndim == 1 && value->shape[0] == 0;
}

/* Of a column that is not dense. It has no dtype. */
static inline fl_array *fl_column_cell(const fl_column *column, int64_t row) {
    return (fl_array *)column->storage->data + row;
}

fl_array fl_column_get(const fl_column *column, int64_t row);

/* Where to write a row of numbers that has this shape. */
FL_CHECKED fl_status fl_column_reserve(fl_column *column, int64_t row, const int64_t *shape,
                                       void **data, fl_error *error);
/* Where to write a row of text or bytes. */
FL_CHECKED fl_status fl_column_reserve_bytes(fl_column *column, int64_t row, int64_t size,
                                             void **data, fl_error *error);
/* Sets value->data to room for a value with that shape and those missing items and, if it is text
 * or bytes, that size; and value->size to the size of numbers. */
FL_CHECKED fl_status fl_column_reserve_like(fl_column *column, int64_t row, fl_array *value,
                                            fl_error *error);
/* One float becomes NaN. */
FL_CHECKED fl_status fl_column_set_null(fl_column *column, int64_t row, fl_error *error);
/* Whether a row has a null that no tensor can hold. */
bool fl_column_lacks_number(const fl_column *column, int64_t row);
/* Says so, and what to do. `name` is NULL for the input of a step. */
void fl_refuse_null(const fl_column *column, const char *name, fl_error *error);
/* For floats. `missing` NULL means all of them. */
void fl_fill_with_nan(const fl_array *value, const bool *missing);
/* Makes part of a buffer a row of text or bytes, without a copy. */
void fl_column_share(fl_column *column, int64_t row, fl_buffer *owner, void *data, size_t size);
/* Makes a row of memory that outlasts the column, without a copy. False unless it has cells of a
 * fixed type, and so is only ever read by steps. */
bool fl_column_borrow(fl_column *column, int64_t row, const void *data);
/* Copies strings to these rows, in one buffer. One without data is missing. */
FL_CHECKED fl_status fl_column_set_strings(fl_column *column, const int64_t *rows,
                                           const fl_bytes *strings, int64_t count, fl_error *error);
/* Copies a list of strings to one row. `strings` may be NULL if all are `missing`. */
FL_CHECKED fl_status fl_column_set_list(fl_column *column, int64_t row, const fl_bytes *strings,
                                        int64_t count, const bool *missing, fl_error *error);
/* Copies a value in. Numbers of another type are converted, unless that would change them. */
FL_CHECKED fl_status fl_column_set(fl_column *column, int64_t row, const fl_array *value,
                                   fl_error *error);
/* Like fl_column_set, but text and bytes, which nobody changes, are shared. */
FL_CHECKED fl_status fl_column_copy_row(fl_column *to, int64_t to_row, const fl_column *from,
                                        int64_t from_row, fl_error *error);
/* Frees a cell, or forgets that a dense row was missing. */
void fl_column_clear(fl_column *column, int64_t row);

/* Makes the column dense if its cells are numbers of one shape. */
FL_CHECKED fl_status fl_column_stack(fl_column *column, fl_error *error);
void fl_column_hand_over(fl_column *column);
