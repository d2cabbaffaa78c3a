/* Samples an image under an affine map as Pillow's Image.transform does. That differs from
 * torchvision's way with tensors in three respects: the image has a hard outline instead of fading
 * into the fill, results are rounded down, and there is a bicubic filter. */
#pragma once

#include "image/canvas/canvas.h"

typedef struct fl_pillow_warp {
    fl_raster in, out;
    /* Maps (x, y, 1) in the result to (x, y) in the source. Both points are measured from the top
     * left corner, so the middle of the first pixel is (0.5, 0.5). */
    double backwards[2][3];
    fl_filter filter;
    const uint8_t *fill;
} fl_pillow_warp;

/* Writes every pixel of `warp->out`. The filter must not be Lanczos. Scratch space is charged to
 * `budget`. */
FL_CHECKED fl_status fl_warp_as_pillow(const fl_pillow_warp *warp, fl_budget *budget,
                                       fl_error *error);
