/* Copies rows from Arrow arrays to the slots of a column. */
#include <stdlib.h>

#include "base/numbers.h"
#include "formats/arrow/values.h"

bool fl_arrow_has_nulls(const fl_arrow_column *column, const struct ArrowArray *batch) {
    const struct ArrowArray *array = batch;
    bool any = fl_arrow_may_have_nulls(array) || column->layout == FL_ARROW_NULLS;
    for (const fl_arrow_level *level = column->levels; level < column->levels + column->depth;
         level++) {
        array = array->children[level->kind == FL_ARROW_FIELD ? level->number : 0];
        any |= fl_arrow_may_have_nulls(array);
    }
    return any || (column->has_dictionary && fl_arrow_may_have_nulls(array->dictionary));
}

/* Follows a column's levels down to the values of one row. If any list or struct on the way is
 * null, the whole row is null. */
static inline fl_arrow_items find_row(const fl_arrow_column *column, const struct ArrowArray *batch,
                                      int64_t row) {
    fl_arrow_items at = {batch, batch->offset + row, 1};
    for (const fl_arrow_level *level = column->levels; level < column->levels + column->depth;
         level++) {
        for (int64_t i = 0; fl_arrow_may_have_nulls(at.array) && i < at.count; i++)
            if (fl_arrow_is_null(at.array, at.first + i))
                return (fl_arrow_items){0};
        if (level->kind == FL_ARROW_LIST) {
            int64_t first = fl_arrow_integer_at(at.array->buffers[1], level->number, at.first);
            at.count =
                fl_arrow_integer_at(at.array->buffers[1], level->number, at.first + 1) - first;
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

static fl_status copy_numbers(const fl_arrow_column *column, fl_arrow_items row, bool *missing,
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
            fl_arrow_items item = fl_arrow_find_item(column, row, i);
            if (item.array)
                FL_TRY(fl_arrow_read_number(
                    column, item, (uint8_t *)value.data + i * fl_dtype_size(type->dtype), error));
        }
    }
    if (is_float && missing)
        fl_fill_with_nan(&value, missing);
    return FL_OK;
}

static fl_status copy_strings(const fl_arrow_column *column, fl_arrow_items row,
                              const bool *missing, fl_column *out, int64_t slot, fl_error *error) {
    fl_bytes *strings = calloc((size_t)row.count + 1, sizeof *strings);
    if (!strings)
        return FL_OUT_OF_MEMORY(error);
    for (int64_t i = 0; i < row.count; i++)
        strings[i] = fl_arrow_string_at(column, fl_arrow_find_item(column, row, i));
    fl_status status = fl_column_set_list(out, slot, strings, row.count, missing, error);
    free(strings);
    return status;
}

static fl_status copy_list(const fl_arrow_column *column, fl_arrow_items row, fl_column *out,
                           int64_t slot, fl_error *error) {
    if (!row.array)
        return fl_column_set_null(out, slot, error);
    bool *missing = NULL;
    for (int64_t i = 0; column->type.nullable && i < row.count; i++) {
        if (fl_arrow_find_item(column, row, i).array)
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

int64_t fl_arrow_list_length(const fl_arrow_column *column, const struct ArrowArray *batch,
                             int64_t row) {
    return find_row(column, batch, row).count;
}

fl_status fl_arrow_copy(const fl_arrow_column *column, const struct ArrowArray *const *batches,
                        const int64_t *rows, fl_column *out, fl_slots tile, fl_error *error) {
    fl_bytes strings[FL_TILE];
    bool is_list = column->type.ndim > 0, is_number = fl_dtype_is_number(column->type.dtype);
    for (int64_t i = 0; i < tile.count; i++) {
        fl_arrow_items row = find_row(column, batches[i], rows[i]);
        fl_arrow_items value = is_list ? row : fl_arrow_find_item(column, row, 0);
        if (is_list)
            FL_TRY(copy_list(column, row, out, tile.items[i], error));
        else if (!is_number)
            strings[i] = fl_arrow_string_at(column, value);
        else if (value.array)
            FL_TRY(fl_arrow_read_number(column, value, fl_column_slot(out, tile.items[i]), error));
        else
            FL_TRY(fl_column_set_null(out, tile.items[i], error));
    }
    return is_list || is_number
               ? FL_OK
               : fl_column_set_strings(out, tile.items, strings, tile.count, error);
}
