/* The shape of every row of one column, in 1, 2 or 4 bytes a row. Each distinct shape has a code,
 * and each row has its shape's code. Codes are numbered in order of first appearance.
 *
 * A column of single numbers or strings has no shapes to tell apart, so there the codes stand for
 * distinct values. The values themselves are not kept.
 *
 * passes/shapes/measure.h makes these from a dataset. They never change afterwards. */
#pragma once

#include "column/column.h"

/* A zeroed fl_row_shapes is safe to free. */
typedef struct fl_row_shapes {
    int64_t rows;
    int64_t count; /* The number of codes. */
    int ndim;
    const int64_t *shapes;    /* `ndim` lengths for each code. A null row's are all 0. */
    const int64_t *histogram; /* How many rows have each code. */
    const void *codes;
    int code_bytes;
    bool
        are_chosen; /* A step chose the shapes so that batches need no padding. It is not stored. */
    fl_vector storage; /* Holds the three arrays. This is also the form in which they are cached. */
} fl_row_shapes;

static inline int64_t fl_row_shapes_code(const fl_row_shapes *shapes, int64_t row) {
    if (shapes->code_bytes == 1)
        return ((const uint8_t *)shapes->codes)[row];
    if (shapes->code_bytes == 2)
        return ((const uint16_t *)shapes->codes)[row];
    return ((const uint32_t *)shapes->codes)[row];
}

static inline const int64_t *fl_row_shapes_of_code(const fl_row_shapes *shapes, int64_t code) {
    return shapes->shapes + code * shapes->ndim;
}

/* Takes ownership of `storage`, which fl_shapes_builder_finish has written. */
fl_row_shapes fl_row_shapes_open(fl_vector storage);
void fl_row_shapes_free(fl_row_shapes *shapes);

/* ---- Building. Zero all but `ndim`, and always end with fl_shapes_builder_finish. */

typedef struct fl_shapes_builder {
    int ndim;
    fl_vector codes;     /* Of uint32_t, one for each row. */
    fl_vector keys;      /* Of int64_t: each code's shape, or else the hash of its value. */
    fl_vector histogram; /* Of int64_t. */
    uint32_t *table;     /* A hash table of the keys. A slot holds a code plus 1, or else 0. */
    size_t table_size;
    bool failed;
} fl_shapes_builder;

/* Adds the next row. Its key is its shape or, for a single value, a hash of that value. */
void fl_shapes_builder_add(fl_shapes_builder *builder, const int64_t *key);
/* Frees the builder. If `status` is FL_OK, sets `storage`. Otherwise returns `status`. */
FL_CHECKED fl_status fl_shapes_builder_finish(fl_shapes_builder *builder, fl_status status,
                                              fl_vector *storage, fl_error *error);
