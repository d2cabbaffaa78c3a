#include "column/numbers.h"

#include <math.h>
#include <string.h>

#include "base/numbers.h"

static inline __attribute__((always_inline)) void copy_sized(uint8_t *out, const int64_t *to,
                                                             const uint8_t *in, const int64_t *from,
                                                             int64_t count, int64_t size) {
    for (int64_t i = 0; i < count; i++)
        memcpy(out + (to ? to[i] : i) * size, in + (from ? from[i] : i) * size, (size_t)size);
}

void fl_copy_items(void *out, const int64_t *to, const void *in, const int64_t *from, int64_t count,
                   int64_t size) {
    switch (size) {
    case 1: copy_sized(out, to, in, from, count, 1); break;
    case 4: copy_sized(out, to, in, from, count, 4); break;
    case 8: copy_sized(out, to, in, from, count, 8); break;
    default: copy_sized(out, to, in, from, count, size); break;
    }
}

static inline __attribute__((always_inline)) void
copy_apart(uint8_t *out, const uint8_t *in, int64_t stride, int64_t count, int64_t size) {
    for (int64_t i = 0; i < count; i++)
        memcpy(out + i * size, in + i * stride, (size_t)size);
}

void fl_copy_strided(void *out, const void *in, int64_t stride, int64_t count, int64_t size) {
    switch (size) {
    case 1: copy_apart(out, in, stride, count, 1); break;
    case 4: copy_apart(out, in, stride, count, 4); break;
    case 8: copy_apart(out, in, stride, count, 8); break;
    default: copy_apart(out, in, stride, count, size); break;
    }
}

bool fl_column_any_missing(const fl_column *column, fl_slots slots) {
    if (column->missing && fl_slots_are_adjacent(slots))
        return memchr(column->missing + slots.items[0], true, (size_t)slots.count) != NULL;
    for (int64_t i = 0; column->missing && i < slots.count; i++)
        if (column->missing[slots.items[i]])
            return true;
    return false;
}

const void *fl_tile_get(const fl_column *column, fl_slots tile, void *room) {
    if (fl_slots_are_adjacent(tile))
        return fl_column_slot(column, tile.items[0]);
    fl_copy_items(room, NULL, column->storage->data, tile.items, tile.count, column->row_bytes);
    return room;
}

const double *fl_tile_get_reals(const fl_column *column, fl_slots tile, double *room) {
    bool has_nulls = fl_column_any_missing(column, tile);
    if (column->type.dtype == FL_FLOAT64 && !has_nulls)
        return fl_tile_get(column, tile, room);
    int64_t raw[FL_TILE];
    fl_cast(room, FL_FLOAT64, fl_tile_get(column, tile, raw), column->type.dtype, tile.count,
            false);
    for (int64_t i = 0; has_nulls && i < tile.count; i++)
        room[i] = column->missing[tile.items[i]] ? NAN : room[i];
    return room;
}

int64_t fl_tile_put(fl_column *column, fl_slots tile, const void *values, fl_dtype dtype) {
    if (fl_slots_are_adjacent(tile))
        return fl_cast(fl_column_slot(column, tile.items[0]), column->type.dtype, values, dtype,
                       tile.count, false);
    int64_t converted[FL_TILE];
    int64_t count = fl_cast(converted, column->type.dtype, values, dtype, tile.count, false);
    fl_copy_items(column->storage->data, tile.items, converted, NULL, count, column->row_bytes);
    return count;
}

fl_status fl_tile_put_lists(fl_column *column, fl_slots tile, const fl_bytes *lists,
                            fl_error *error) {
    /* Whoever keeps one row keeps its whole buffer, so a buffer takes no more lists after this. */
    const size_t enough = 64 * FL_KIB;
    int item_bits = __builtin_ctzll((uint64_t)fl_dtype_size(column->type.dtype));
    for (int64_t first = 0, end = 0; first < tile.count; first = end) {
        for (size_t size = 0; end < tile.count && size < enough; end++) {
            size += lists[end].size;
            __builtin_prefetch(fl_column_cell(column, tile.items[end]), 1);
            __builtin_prefetch(&fl_column_cell(column, tile.items[end])->owner, 1);
        }
        FL_TRY(
            fl_column_set_strings(column, tile.items + first, lists + first, end - first, error));
        for (int64_t i = first; i < end; i++) {
            fl_array *cell = fl_column_cell(column, tile.items[i]);
            cell->ndim = lists[i].data != NULL;
            cell->shape[0] = (int64_t)(lists[i].size >> item_bits);
        }
    }
    return FL_OK;
}
