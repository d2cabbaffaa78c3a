/* Reads single values from Arrow arrays. */
#pragma once

#include "formats/arrow/arrow.h"
#include "formats/common/decimal.h"

/* A range of consecutive values in an array. `first` already includes the array's offset. */
typedef struct fl_arrow_items {
    const struct ArrowArray *array; /* NULL stands for a null value */
    int64_t first, count;
} fl_arrow_items;

static inline bool fl_arrow_bit_at(const void *bits, int64_t index) {
    return ((const uint8_t *)bits)[index / 8] >> index % 8 & 1;
}

static inline bool fl_arrow_may_have_nulls(const struct ArrowArray *array) {
    return array->null_count != 0 && array->n_buffers > 0 && array->buffers[0];
}

static inline bool fl_arrow_is_null(const struct ArrowArray *array, int64_t index) {
    return fl_arrow_may_have_nulls(array) && !fl_arrow_bit_at(array->buffers[0], index);
}

static inline int64_t fl_arrow_integer_at(const void *values, int64_t width, int64_t index) {
    const uint8_t *at = (const uint8_t *)values + index * width;
    int64_t wide;
    int32_t narrow;
    memcpy(width == 8 ? (void *)&wide : &narrow, at, width == 8 ? 8 : 4);
    return width == 8 ? wide : narrow;
}

/* Finds one value of a row, looking it up in the dictionary if the column has one. */
static inline fl_arrow_items fl_arrow_find_item(const fl_arrow_column *column, fl_arrow_items row,
                                                int64_t item) {
    fl_arrow_items at = {row.array, row.first + item, 1};
    if (!at.array || column->layout == FL_ARROW_NULLS || fl_arrow_is_null(at.array, at.first))
        return (fl_arrow_items){0};
    if (!column->has_dictionary)
        return at;
    const uint8_t *index =
        (const uint8_t *)at.array->buffers[1] + at.first * fl_dtype_size(column->index_dtype);
    fl_cast(&at.first, FL_INT64, index, column->index_dtype, 1, true);
    at = (fl_arrow_items){at.array->dictionary, at.array->dictionary->offset + at.first, 1};
    return fl_arrow_is_null(at.array, at.first) ? (fl_arrow_items){0} : at;
}

static inline fl_bytes fl_arrow_string_at(const fl_arrow_column *column, fl_arrow_items at) {
    enum { VIEW_SIZE = 16, LONGEST_INSIDE_VIEW = 12 };
    if (!at.array)
        return (fl_bytes){0};
    const uint8_t *values = at.array->buffers[1], *bytes = values;
    int64_t start = at.first * column->width, size = column->width;
    if (column->layout == FL_ARROW_STRINGS) {
        bytes = at.array->buffers[2];
        start = fl_arrow_integer_at(values, column->width, at.first);
        size = fl_arrow_integer_at(values, column->width, at.first + 1) - start;
    } else if (column->layout == FL_ARROW_VIEWS) {
        /* A view starts with the string's length. A short string follows inline. For a long string
         * there follow its first four bytes, the index of its buffer and its offset. */
        const uint8_t *view = values + at.first * VIEW_SIZE;
        size = fl_arrow_integer_at(view, 4, 0);
        bytes = size > LONGEST_INSIDE_VIEW ? at.array->buffers[2 + fl_arrow_integer_at(view, 4, 2)]
                                           : view;
        start = size > LONGEST_INSIDE_VIEW ? fl_arrow_integer_at(view, 4, 3) : 4;
    }
    return size > 0 ? (fl_bytes){bytes + start, (size_t)size} : (fl_bytes){(const uint8_t *)"", 0};
}

static inline fl_status fl_arrow_read_number(const fl_arrow_column *column, fl_arrow_items at,
                                             void *out, fl_error *error) {
    const uint8_t *value = (const uint8_t *)at.array->buffers[1] + at.first * column->width;
    if (column->layout == FL_ARROW_DECIMALS)
        return fl_decimal_convert(
            fl_decimal_digits((fl_bytes){value, (size_t)column->width}, false), column->scale, out,
            error);
    if (column->layout == FL_ARROW_BITS)
        *(uint8_t *)out = fl_arrow_bit_at(at.array->buffers[1], at.first);
    else if (column->width == 8)
        memcpy(out, value, 8);
    else
        memcpy(out, value, (size_t)column->width);
    return FL_OK;
}
