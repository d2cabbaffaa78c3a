/* Moves a tile of single numbers between an array and slots of a dense column. Loops over a tile
 * vectorise, and it stays in the nearest cache. Slots are in ascending order. */
#pragma once

#include "column/column.h"

enum { FL_TILE = 256 };

typedef struct fl_slots {
    const int64_t *items;
    int64_t count;
} fl_slots;

/* Up to FL_TILE of them. */
static inline fl_slots fl_tile_from(fl_slots slots, int64_t first) {
    return (fl_slots){slots.items + first,
                      slots.count - first < FL_TILE ? slots.count - first : FL_TILE};
}

static inline bool fl_slots_are_adjacent(fl_slots slots) {
    return slots.count > 0 && slots.items[slots.count - 1] - slots.items[0] == slots.count - 1;
}

/* Whether any of these rows is marked as missing. */
bool fl_column_any_missing(const fl_column *column, fl_slots slots);

/* These two return the column's own memory if they can, and else `room`. */
const void *fl_tile_get(const fl_column *column, fl_slots tile, void *room);
/* A null is NaN. */
const double *fl_tile_get_reals(const fl_column *column, fl_slots tile, double *room);
/* Converts as fl_cast does, and returns how many it could. */
int64_t fl_tile_put(fl_column *column, fl_slots tile, const void *values, fl_dtype dtype);

/* out[to[i]] = in[from[i]], for items of `size` bytes. Either list may be NULL, for 0, 1, 2... */
void fl_copy_items(void *out, const int64_t *to, const void *in, const int64_t *from, int64_t count,
                   int64_t size);
/* out[i] = the item of `size` bytes at in + i * stride. */
void fl_copy_strided(void *out, const void *in, int64_t stride, int64_t count, int64_t size);
