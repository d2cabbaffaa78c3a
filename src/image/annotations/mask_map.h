/* A mask map says which source pixel each pixel of a moved mask comes from. It gives the pixels
 * that nearest-neighbour sampling at each move would give, with Pillow's rule for resizes. The map
 * is made once for a row, and then moves any number of planes of any dtype in one pass each.
 *
 * Crops, flips, resizes and pads treat the two axes separately, so their map is a list of columns
 * and a list of rows. Only a warp needs an entry for each pixel. */
#pragma once

#include "image/annotations/geometry.h"

/* In a map, this stands for a pixel that comes from a border and not from the source. */
enum { FL_FILL_PIXEL = -1 };

/* A zeroed fl_mask_map is safe to free. */
typedef struct fl_mask_map {
    int64_t before[2], after[2]; /* As in the geometry. */
    /* Without a warp: the source column of each column, and the source row of each row. */
    const int32_t *columns, *rows;
    /* With a warp: y * width + x of each pixel's source. Otherwise this is NULL. */
    const int32_t *offsets;
    fl_buffer *buffer; /* Owns those arrays. */
    fl_vector spans;   /* Private. Divides `columns` into pieces that are copied together. */
} fl_mask_map;

/* The caller must free the map even after a failure. */
FL_CHECKED fl_status fl_mask_map_create(fl_mask_map *map, const fl_geometry *geometry,
                                        fl_budget *budget, fl_error *error);
void fl_mask_map_free(fl_mask_map *map);

/* One channel of a mask, whose rows have no padding between them. */
typedef struct fl_label_plane {
    uint8_t *data;
    size_t step; /* The bytes from one pixel to the next. */
} fl_label_plane;

/* Moves one plane. A pixel has `size` bytes, which is 1, 2, 4 or 8, and so has `fill`. */
void fl_mask_map_apply(const fl_mask_map *map, fl_label_plane out, fl_label_plane in, size_t size,
                       const void *fill);
