/* Changes to a canvas's levels, as torchvision makes them to a uint8 tensor. Each renders what
 * there is so far. Alpha is left alone but for blurring, and so is a mask. */
#pragma once

#include "image/canvas/canvas.h"

typedef enum fl_adjustment {
    /* By a factor, of which 1 changes nothing. */
    FL_BRIGHTNESS,
    FL_CONTRAST,
    FL_SATURATION,
    FL_HUE,       /* by a share of a turn, from -0.5 to 0.5 */
    FL_SHARPNESS, /* by a factor */
    FL_POSTERIZE, /* to that many bits */
    FL_SOLARIZE,  /* from that level up */
    FL_AUTO_CONTRAST,
    FL_EQUALIZE,
} fl_adjustment;

FL_CHECKED fl_status fl_canvas_adjust(fl_canvas *canvas, fl_adjustment kind, double amount,
                                      fl_error *error);
enum { FL_LARGEST_BLUR = 1023 };

/* `sizes` are of the kernel, by fl_direction, and odd. The image is mirrored at its edges. */
FL_CHECKED fl_status fl_canvas_blur(fl_canvas *canvas, const int64_t sizes[2], double sigma,
                                    fl_error *error);
