/* Moves scalars between a plain array and the slots of a dense column, a tile at a time. A tile is
 * at most FL_TILE slots, so a loop over a tile vectorises and its data stays in the L1 cache. */
#pragma once

#include "column/column.h"

enum { FL_TILE = 256 };

/* A borrowed list of row numbers in a column, in ascending order. */
typedef struct fl_slots {
    const int64_t *items;
    int64_t count;
} fl_slots;

/* Returns the tile that starts at index `first` of `slots`. */
static inline fl_slots fl_tile_from(fl_slots slots, int64_t first) {
    return (fl_slots){slots.items + first,
                      slots.count - first < FL_TILE ? slots.count - first : FL_TILE};
}

static inline bool fl_slots_are_adjacent(fl_slots slots) {
    return slots.count > 0 && slots.items[slots.count - 1] - slots.items[0] == slots.count - 1;
}

/* Returns true if any of these rows of a dense column is null. */
bool fl_column_any_missing(const fl_column *column, fl_slots slots);

/* Returns a tile's values as a contiguous array of the column's dtype. If the slots are adjacent,
 * the result points into the column. Otherwise the values are copied to `room`, which must be large
 * enough for them. */
const void *fl_tile_get(const fl_column *column, fl_slots tile, void *room);
/* Like fl_tile_get, but converts the values to doubles. A null becomes NaN. */
const double *fl_tile_get_reals(const fl_column *column, fl_slots tile, double *room);
/* Stores `values`, which are of `dtype`, in a tile's slots, converting them as fl_cast does. Stops
 * at a value that the column cannot hold, and returns how many values were stored. */
int64_t fl_tile_put(fl_column *column, fl_slots tile, const void *values, fl_dtype dtype);

/* Sets out[to[i]] = in[from[i]] for `count` items of `size` bytes. A NULL `to` or `from` stands for
 * 0, 1, 2 and so on. */
void fl_copy_items(void *out, const int64_t *to, const void *in, const int64_t *from, int64_t count,
                   int64_t size);
/* Sets out[i] to the item at byte offset i * stride of `in`, for `count` items of `size` bytes. */
void fl_copy_strided(void *out, const void *in, int64_t stride, int64_t count, int64_t size);

/* Copies lists[i], which has numbers of the column's dtype, to slot tile.items[i] of a column of
 * lists. Short lists share a buffer, so the cost is not an allocation for each. A list whose `data`
 * is NULL makes its row missing. */
FL_CHECKED fl_status fl_tile_put_lists(fl_column *column, fl_slots tile, const fl_bytes *lists,
                                       fl_error *error);
