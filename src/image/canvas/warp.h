/* Rotating, shearing, scaling and moving a canvas, as torchvision's `affine` does. */
#pragma once

#include "image/canvas/canvas.h"

/* What the steps that warp have in common. */
typedef struct fl_warp_style {
    fl_filter filter; /* nearest or bilinear */
    uint8_t fill[FL_PIXEL_BYTES];
    bool has_centre, expands; /* to hold all of the image */
    double centre[2];         /* in pixels from the top left corner */
} fl_warp_style;

/* Pairs are by fl_direction. */
typedef struct fl_affine {
    double angle, shear[2]; /* in degrees; the angle is clockwise */
    double shift[2], scale;
} fl_affine;

FL_CHECKED fl_status fl_canvas_warp(fl_canvas *canvas, const fl_affine *affine,
                                    const fl_warp_style *style, fl_error *error);
