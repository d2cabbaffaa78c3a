/* Copies rows from Arrow arrays to the slots of a column. */
#include <stdlib.h>

#include "base/numbers.h"
#include "formats/arrow/arrow.h"
#include "formats/common/decimal.h"

/* A range of consecutive values in an array. `first` already includes the array's offset. */
typedef struct items {
    const struct ArrowArray *array; /* NULL stands for a null value */
    int64_t first, count;
} items;

static bool bit_at(const void *bits, int64_t index) {
    return ((const uint8_t *)bits)[index / 8] >> index % 8 & 1;
}

static bool may_have_nulls(const struct ArrowArray *array) {
    return array->null_count != 0 && array->n_buffers > 0 && array->buffers[0];
}

static bool is_null(const struct ArrowArray *array, int64_t index) {
    return may_have_nulls(array) && !bit_at(array->buffers[0], index);
}

static int64_t integer_at(const void *values, int64_t width, int64_t index) {
    const uint8_t *at = (const uint8_t *)values + index * width;
    int64_t wide;
    int32_t narrow;
    memcpy(width == 8 ? (void *)&wide : &narrow, at, width == 8 ? 8 : 4);
    return width == 8 ? wide : narrow;
}

bool fl_arrow_has_nulls(const fl_arrow_column *column, const struct ArrowArray *batch) {
    const struct ArrowArray *array = batch;
    bool any = may_have_nulls(array) || column->layout == FL_ARROW_NULLS;
    for (const fl_arrow_level *level = column->levels; level < column->levels + column->depth;
         level++) {
        array = array->children[level->kind == FL_ARROW_FIELD ? level->number : 0];
        any |= may_have_nulls(array);
    }
    return any || (column->has_dictionary && may_have_nulls(array->dictionary));
}

/* Follows a column's levels down to the values of one row. If any list or struct on the way is
 * null, the whole row is null. */
static inline items find_row(const fl_arrow_column *column, const struct ArrowArray *batch,
                             int64_t row) {
    items at = {batch, batch->offset + row, 1};
    for (const fl_arrow_level *level = column->levels; level < column->levels + column->depth;
         level++) {
        for (int64_t i = 0; may_have_nulls(at.array) && i < at.count; i++)
            if (is_null(at.array, at.first + i))
                return (items){0};
        if (level->kind == FL_ARROW_LIST) {
            int64_t first = integer_at(at.array->buffers[1], level->number, at.first);
            at.count = integer_at(at.array->buffers[1], level->number, at.first + 1) - first;
            at.first = first;
        } else if (level->kind == FL_ARROW_FIXED_LIST) {
            at.first *= level->number;
            at.count *= level->number;
        }
        at.array = at.array->children[level->kind == FL_ARROW_FIELD ? level->number : 0];
        at.first += at.array->offset;
    }
    return at;
}

/* Finds one value of a row, looking it up in the dictionary if the column has one. */
static inline items find_item(const fl_arrow_column *column, items row, int64_t item) {
    items at = {row.array, row.first + item, 1};
    if (!at.array || column->layout == FL_ARROW_NULLS || is_null(at.array, at.first))
        return (items){0};
    if (!column->has_dictionary)
        return at;
    const uint8_t *index =
        (const uint8_t *)at.array->buffers[1] + at.first * fl_dtype_size(column->index_dtype);
    fl_cast(&at.first, FL_INT64, index, column->index_dtype, 1, true);
    at = (items){at.array->dictionary, at.array->dictionary->offset + at.first, 1};
    return is_null(at.array, at.first) ? (items){0} : at;
}

static fl_bytes string_at(const fl_arrow_column *column, items at) {
    enum { VIEW_SIZE = 16, LONGEST_INSIDE_VIEW = 12 };
    if (!at.array)
        return (fl_bytes){0};
    const uint8_t *values = at.array->buffers[1], *bytes = values;
    int64_t start = at.first * column->width, size = column->width;
    if (column->layout == FL_ARROW_STRINGS) {
        bytes = at.array->buffers[2];
        start = integer_at(values, column->width, at.first);
        size = integer_at(values, column->width, at.first + 1) - start;
    } else if (column->layout == FL_ARROW_VIEWS) {
        /* A view starts with the string's length. A short string follows inline. For a long string
         * there follow its first four bytes, the index of its buffer and its offset. */
        const uint8_t *view = values + at.first * VIEW_SIZE;
        size = integer_at(view, 4, 0);
        bytes = size > LONGEST_INSIDE_VIEW ? at.array->buffers[2 + integer_at(view, 4, 2)] : view;
        start = size > LONGEST_INSIDE_VIEW ? integer_at(view, 4, 3) : 4;
    }
    return size > 0 ? (fl_bytes){bytes + start, (size_t)size} : (fl_bytes){(const uint8_t *)"", 0};
}

static inline fl_status read_number(const fl_arrow_column *column, items at, void *out,
                                    fl_error *error) {
    const uint8_t *value = (const uint8_t *)at.array->buffers[1] + at.first * column->width;
    if (column->layout == FL_ARROW_DECIMALS)
        return fl_decimal_convert(
            fl_decimal_digits((fl_bytes){value, (size_t)column->width}, false), column->scale, out,
            error);
    if (column->layout == FL_ARROW_BITS)
        *(uint8_t *)out = bit_at(at.array->buffers[1], at.first);
    else if (column->width == 8)
        memcpy(out, value, 8);
    else
        memcpy(out, value, (size_t)column->width);
    return FL_OK;
}

static fl_status copy_numbers(const fl_arrow_column *column, items row, bool *missing,
                              fl_column *out, int64_t slot, fl_error *error) {
    const fl_type *type = &column->type;
    bool is_float = fl_dtype_is_float(type->dtype);
    fl_array value = {
        .dtype = type->dtype, .ndim = type->ndim, .missing = is_float ? NULL : missing};
    memcpy(value.shape, type->shape, sizeof value.shape);
    if (value.shape[0] == FL_UNEVEN)
        value.shape[0] =
            row.count / fl_max(fl_shape_bytes(FL_UINT8, type->ndim - 1, type->shape + 1), 1);
    if (fl_shape_bytes(FL_UINT8, value.ndim, value.shape) != row.count)
        return FL_FAIL(error, FL_ERROR_DATA, "it has %lld numbers, but the column is %s",
                       (long long)row.count, fl_type_label(type).text);
    if (value.missing && type->ndim > 1)
        return fl_column_set_null(out, slot, error);
    FL_TRY(fl_column_reserve_like(out, slot, &value, error));
    if (column->layout == FL_ARROW_NUMBERS && !column->has_dictionary && row.count > 0) {
        memcpy(value.data, (const uint8_t *)row.array->buffers[1] + row.first * column->width,
               value.size);
    } else {
        memset(value.data, 0, value.size);
        for (int64_t i = 0; i < row.count; i++) {
            items item = find_item(column, row, i);
            if (item.array)
                FL_TRY(read_number(column, item,
                                   (uint8_t *)value.data + i * fl_dtype_size(type->dtype), error));
        }
    }
    if (is_float && missing)
        fl_fill_with_nan(&value, missing);
    return FL_OK;
}

static fl_status copy_strings(const fl_arrow_column *column, items row, const bool *missing,
                              fl_column *out, int64_t slot, fl_error *error) {
    fl_bytes *strings = calloc((size_t)row.count + 1, sizeof *strings);
    if (!strings)
        return FL_OUT_OF_MEMORY(error);
    for (int64_t i = 0; i < row.count; i++)
        strings[i] = string_at(column, find_item(column, row, i));
    fl_status status = fl_column_set_list(out, slot, strings, row.count, missing, error);
    free(strings);
    return status;
}

static fl_status copy_list(const fl_arrow_column *column, items row, fl_column *out, int64_t slot,
                           fl_error *error) {
    if (!row.array)
        return fl_column_set_null(out, slot, error);
    bool *missing = NULL;
    for (int64_t i = 0; column->type.nullable && i < row.count; i++) {
        if (find_item(column, row, i).array)
            continue;
        if (!missing && !(missing = calloc((size_t)row.count, sizeof *missing)))
            return FL_OUT_OF_MEMORY(error);
        missing[i] = true;
    }
    fl_status status = fl_dtype_is_number(out->type.dtype)
                           ? copy_numbers(column, row, missing, out, slot, error)
                           : copy_strings(column, row, missing, out, slot, error);
    free(missing);
    return status;
}

fl_status fl_arrow_copy(const fl_arrow_column *column, const struct ArrowArray *const *batches,
                        const int64_t *rows, fl_column *out, fl_slots tile, fl_error *error) {
    fl_bytes strings[FL_TILE];
    bool is_list = column->type.ndim > 0, is_number = fl_dtype_is_number(column->type.dtype);
    for (int64_t i = 0; i < tile.count; i++) {
        items row = find_row(column, batches[i], rows[i]);
        items value = is_list ? row : find_item(column, row, 0);
        if (is_list)
            FL_TRY(copy_list(column, row, out, tile.items[i], error));
        else if (!is_number)
            strings[i] = string_at(column, value);
        else if (value.array)
            FL_TRY(read_number(column, value, fl_column_slot(out, tile.items[i]), error));
        else
            FL_TRY(fl_column_set_null(out, tile.items[i], error));
    }
    return is_list || is_number
               ? FL_OK
               : fl_column_set_strings(out, tile.items, strings, tile.count, error);
}
