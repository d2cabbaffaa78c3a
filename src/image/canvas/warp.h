/* Rotates, shears, scales and translates a canvas, as torchvision's `affine` does. A warp
 * rasterises the canvas, and needs an RGBA copy of the image as well as the result. */
#pragma once

#include "image/canvas/moves.h"
#include "kernels/augment.h"

/* The options that all warping steps share. */
typedef struct fl_warp_style {
    fl_filter filter;
    uint8_t fill[FL_PIXEL_BYTES]; /* The colour of pixels that come from outside the image. */
    bool follows_pillow;          /* See pillow_warp.h. The bicubic and Lanczos filters imply it. */
    bool has_centre;              /* If false, the transform is about the middle of the image. */
    bool expands;                 /* If true, the result grows to hold the whole image. */
    double centre[2]; /* The centre of the transform, in pixels from the top left corner. */
} fl_warp_style;

/* The arrays are indexed by fl_direction. */
typedef struct fl_affine {
    double angle, shear[2]; /* These are in degrees. A positive angle turns clockwise. */
    double shift[2], scale; /* The shift is in pixels. */
} fl_affine;

/* Fails if a side of the canvas is over 16384 pixels. */
FL_CHECKED fl_status fl_canvas_warp(fl_canvas *canvas, const fl_affine *affine,
                                    const fl_warp_style *style, fl_error *error);

/* Returns the line of source pixels from which row `y` of a warp's result is sampled. */
fl_ray fl_warp_ray(const fl_move *move, int64_t y);
