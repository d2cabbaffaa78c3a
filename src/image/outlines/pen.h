/* A pen draws a row's outlines as they look after the image's geometry.
 *
 * A polygon's vertices are moved, and the polygon is filled at the size of the result. Its edges
 * stay smooth, and no mask of the source's size is ever made. Run lengths have no vertices, and a
 * border that repeats the image moves no vertex into itself. In those two cases the outline is
 * drawn at the source's size, and then moved as any mask is. */
#pragma once

#include "image/annotations/mask_map.h"
#include "image/outlines/draw.h"

/* A zeroed fl_pen is safe to free. Its fields are private. */
typedef struct fl_pen {
    fl_sheet sheet;
    fl_matrix matrix; /* From the sheet to the result. */
    fl_mask_map map;
    bool repeats_image; /* True if some border is not a constant fill. */
    fl_buffer *source;  /* Room for a mask of the source's size, once that is needed. */
    fl_budget *budget;
} fl_pen;

/* The geometry must begin at the size of the upright sheet. The caller must free the pen even after
 * a failure. */
FL_CHECKED fl_status fl_pen_create(fl_pen *pen, fl_sheet sheet, const fl_geometry *geometry,
                                   fl_budget *budget, fl_error *error);
void fl_pen_free(fl_pen *pen);

/* Writes a byte for each pixel of the result. It is 1 inside the outline, 0 outside, and `fill`
 * where the image has a border. */
FL_CHECKED fl_status fl_pen_draw(fl_pen *pen, fl_bytes outline, uint8_t fill, uint8_t *out,
                                 fl_error *error);
