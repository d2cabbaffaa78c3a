/* From a decoded block to a slot of a batch. */
#include <string.h>

#include "base/numbers.h"
#include "formats/parquet_block.h"

/* A row's values. */
typedef struct items {
    const uint8_t *values;
    const bool *missing; /* NULL if none is */
    int64_t count;
} items;

static items items_of(const fl_parquet_block *block, int64_t row) {
    int64_t first = block->starts ? block->starts[row] : row;
    int64_t count = block->starts ? block->starts[row + 1] - first : 1;
    bool any_missing = block->missing && memchr(block->missing + first, true, (size_t)count);
    return (items){block->values + (size_t)first * fl_parquet_value_size(&block->leaf),
                   any_missing ? block->missing + first : NULL, count};
}

static fl_status copy_numbers(const fl_parquet_leaf *leaf, items row, fl_column *column,
                              int64_t slot, fl_error *error) {
    const fl_type *type = &column->type;
    int64_t wanted =
        fl_type_is_fixed(type) ? fl_shape_bytes(FL_UINT8, type->ndim, type->shape) : row.count;
    if (row.count != wanted)
        return FL_BAD_PARQUET(error, "it has %lld numbers, but the column is %s",
                              (long long)row.count, fl_type_label(type).text);
    bool is_float = fl_dtype_is_float(type->dtype);
    fl_array value = {
        type->dtype, type->ndim, {row.count}, .missing = is_float ? NULL : row.missing};
    if (fl_type_is_fixed(type))
        memcpy(value.shape, type->shape, sizeof value.shape);
    FL_TRY(fl_column_reserve_like(column, slot, &value, error));
    if (leaf->is_typeless)
        memset(value.data, 0, value.size);
    else if (leaf->dtype == (int32_t)type->dtype)
        memcpy(value.data, row.values, value.size);
    else if (fl_cast(value.data, type->dtype, row.values, (fl_dtype)leaf->dtype, row.count, true) <
             row.count)
        return FL_BAD_PARQUET(error, "%s cannot hold its value", fl_dtype_name(type->dtype));
    if (is_float && row.missing)
        fl_fill_with_nan(&value, row.missing);
    return FL_OK;
}

static fl_status copy_strings(const fl_parquet_leaf *leaf, items row, fl_column *column,
                              int64_t slot, fl_error *error) {
    const fl_bytes *strings = (const fl_bytes *)row.values;
    bool is_list = column->type.ndim > 0;
    size_t head = is_list ? (size_t)(row.count + 1) * sizeof(int64_t) : 0;
    fl_array value = {column->type.dtype,
                      is_list,
                      {is_list ? row.count : 0},
                      .size = head,
                      .missing = row.missing};
    for (int64_t i = 0; !leaf->is_typeless && i < row.count; i++)
        value.size += strings[i].size;
    FL_TRY(fl_column_reserve_like(column, slot, &value, error));
    size_t at = head;
    for (int64_t i = 0; i <= row.count; i++) {
        if (is_list)
            ((int64_t *)value.data)[i] = (int64_t)at;
        if (i < row.count && !leaf->is_typeless && strings[i].size > 0) {
            memcpy((uint8_t *)value.data + at, strings[i].data, strings[i].size);
            at += strings[i].size;
        }
    }
    return FL_OK;
}

fl_status fl_parquet_copy_row(const fl_parquet_block *block, int64_t row, fl_column *column,
                              int64_t slot, fl_error *error) {
    bool is_null = block->starts
                       ? block->null_rows[row]
                       : block->leaf.is_typeless || (block->missing && block->missing[row]);
    if (is_null)
        return fl_column_set_null(column, slot, error);
    return (fl_dtype_is_number(column->type.dtype) ? copy_numbers : copy_strings)(
        &block->leaf, items_of(block, row), column, slot, error);
}
