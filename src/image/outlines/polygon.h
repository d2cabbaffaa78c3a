/* Fills polygons, with exactly the pixels that pycocotools gives them. */
#pragma once

#include "formats/outlines/outlines.h"
#include "image/canvas/moves.h"

/* One object's mask. A pixel is 1 inside the object, and 0 outside. */
typedef struct fl_mask_plane {
    uint8_t *data;
    int64_t width, height;
    int64_t stride; /* The bytes from one row to the next. */
} fl_mask_plane;

/* Sets the pixels that the polygon covers, and leaves the others. `map` takes a vertex to its place
 * in the plane, and measures both from the top left corner. The time taken depends on the polygon's
 * bounding box, and not on the rest of the plane. */
void fl_fill_polygon(const fl_mask_plane *plane, const fl_outline_part *polygon,
                     const fl_matrix *map);
