/* Copies rows from a decoded Parquet block to the slots of a column. */
#include <string.h>

#include "base/numbers.h"
#include "formats/parquet/block.h"

/* The values of one row. */
typedef struct items {
    const uint8_t *values;
    const bool *missing; /* NULL if no value is null */
    int64_t count;
} items;

static items items_of(const fl_parquet_block *block, int64_t row) {
    int64_t first = block->starts ? block->starts[row] : row;
    int64_t count = block->starts ? block->starts[row + 1] - first : 1;
    bool any_missing = block->missing && memchr(block->missing + first, true, (size_t)count);
    return (items){block->values + (size_t)first * fl_parquet_value_size(&block->leaf),
                   any_missing ? block->missing + first : NULL, count};
}

static fl_status copy_numbers(const fl_parquet_leaf *leaf, items row, const fl_type *type,
                              fl_column *column, int64_t slot, fl_error *error) {
    int64_t wanted =
        fl_type_is_fixed(type) ? fl_shape_bytes(FL_UINT8, type->ndim, type->shape) : row.count;
    if (row.count != wanted)
        return FL_BAD_PARQUET(error, "it has %lld numbers, but the column is %s",
                              (long long)row.count, fl_type_label(type).text);
    bool is_float = fl_dtype_is_float(type->dtype);
    fl_array value = {.dtype = type->dtype,
                      .ndim = type->ndim,
                      .shape = {row.count},
                      .missing = is_float ? NULL : row.missing};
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
    if (column->type.ndim > 0)
        return fl_column_set_list(column, slot, leaf->is_typeless ? NULL : strings, row.count,
                                  row.missing, error);
    fl_bytes string = strings->size > 0 ? *strings : (fl_bytes){row.values, 0};
    return fl_column_set_strings(column, &slot, &string, 1, error);
}

fl_status fl_parquet_copy_row(const fl_parquet_block *block, int64_t row, const fl_type *type,
                              fl_column *column, int64_t slot, fl_error *error) {
    bool is_null = block->starts
                       ? block->null_rows[row]
                       : block->leaf.is_typeless || (block->missing && block->missing[row]);
    if (is_null)
        return fl_column_set_null(column, slot, error);
    if (fl_dtype_is_number(type->dtype))
        return copy_numbers(&block->leaf, items_of(block, row), type, column, slot, error);
    return copy_strings(&block->leaf, items_of(block, row), column, slot, error);
}

bool fl_parquet_copies_tiles(const fl_parquet_block *block, const fl_type *type) {
    if (block->leaf.is_typeless || block->leaf.dtype != (int32_t)type->dtype)
        return false;
    if (!block->starts)
        return type->ndim == 0;
    return fl_dtype_is_number(type->dtype) && type->ndim == 1 && type->shape[0] == FL_UNEVEN &&
           !block->has_nulls;
}

static fl_status copy_lists(const fl_parquet_block *block, const int64_t *rows, fl_column *column,
                            fl_slots tile, fl_error *error) {
    size_t item_size = fl_parquet_value_size(&block->leaf);
    fl_bytes lists[FL_TILE];
    for (int64_t i = 0; i < tile.count; i++) {
        int64_t first = block->starts[rows[i]], count = block->starts[rows[i] + 1] - first;
        lists[i] = (fl_bytes){block->values + (size_t)first * item_size, (size_t)count * item_size};
    }
    /* A branch in the loop above would stop its cache misses from overlapping. */
    for (int64_t i = 0; i < tile.count; i++) {
        __builtin_prefetch(lists[i].data);
        __builtin_prefetch(lists[i].data + lists[i].size / 2);
        __builtin_prefetch(lists[i].data + lists[i].size);
        if (lists[i].size == 0 && block->null_rows[rows[i]])
            lists[i].data = NULL;
    }
    return fl_tile_put_lists(column, tile, lists, error);
}

static void list_strings(const fl_parquet_block *block, const int64_t *rows, int64_t count,
                         fl_bytes *strings) {
    for (int64_t i = 0; i < count; i++) {
        strings[i] = ((const fl_bytes *)block->values)[rows[i]];
        __builtin_prefetch(strings[i].data);
        if (strings[i].size == 0)
            strings[i].data = block->missing && block->missing[rows[i]] ? NULL : block->values;
    }
}

void fl_parquet_map_tile(const fl_parquet_block *block, const int64_t *rows, fl_string_map map,
                         fl_column *column, fl_slots tile) {
    fl_bytes strings[FL_TILE];
    int64_t results[FL_TILE];
    list_strings(block, rows, tile.count, strings);
    map.apply(map.context, strings, tile.count, results);
    fl_tile_put(column, tile, results, FL_INT64);
}

fl_status fl_parquet_copy_tile(const fl_parquet_block *block, const int64_t *rows,
                               fl_column *column, fl_slots tile, fl_error *error) {
    if (block->starts)
        return copy_lists(block, rows, column, tile, error);
    if (!column->dense) {
        fl_bytes strings[FL_TILE];
        list_strings(block, rows, tile.count, strings);
        return fl_column_set_strings(column, tile.items, strings, tile.count, error);
    }
    int64_t gaps = !fl_slots_are_adjacent(tile);
    for (int64_t i = 1; gaps == 0 && i < tile.count; i++)
        gaps |= rows[i] - rows[0] - i;
    if (gaps == 0)
        memcpy(fl_column_slot(column, tile.items[0]), block->values + rows[0] * column->row_bytes,
               (size_t)(tile.count * column->row_bytes));
    else
        fl_copy_items(column->storage->data, tile.items, block->values, rows, tile.count,
                      column->row_bytes);
    for (int64_t i = 0; block->has_nulls && i < tile.count; i++)
        if (block->missing[rows[i]])
            FL_TRY(fl_column_set_null(column, tile.items[i], error));
    return FL_OK;
}
