/* Colour adjustments and blurring, as torchvision applies them to a uint8 tensor.
 *
 * Each function rasterises the canvas and then changes the pixels in place. Only blurring changes
 * the alpha channel. A mask is never changed. */
#pragma once

#include "image/canvas/canvas.h"

/* The comments say what `amount` means to fl_canvas_adjust(). */
typedef enum fl_adjustment {
    /* For these three it is a factor, and 1 changes nothing. */
    FL_BRIGHTNESS,
    FL_CONTRAST,
    FL_SATURATION,
    FL_HUE,          /* A fraction of the colour wheel, from -0.5 to 0.5. */
    FL_SHARPNESS,    /* A factor, and 1 changes nothing. */
    FL_POSTERIZE,    /* The number of high bits to keep. */
    FL_SOLARIZE,     /* Levels at or above this are inverted. */
    FL_SOLARIZE_ADD, /* A whole number up to 128, which is added to the levels below 128. */
    /* These are factors too, but they use Pillow's grey, which is rounded and not truncated. */
    FL_PILLOW_CONTRAST,
    FL_PILLOW_SATURATION,
    FL_PILLOW_HUE, /* As FL_HUE, but through Pillow's 8-bit HSV. */
    /* These two ignore the amount. */
    FL_AUTO_CONTRAST,
    FL_EQUALIZE,
} fl_adjustment;

/* Returns what torchvision does to a Pillow image where it does `kind` to a tensor. */
fl_adjustment fl_adjustment_of_pillow(fl_adjustment kind);

FL_CHECKED fl_status fl_canvas_adjust(fl_canvas *canvas, fl_adjustment kind, double amount,
                                      fl_error *error);

enum { FL_LARGEST_BLUR = 1023 };

/* Applies a Gaussian blur. `sizes` are the kernel's width and height, which must be odd and at most
 * FL_LARGEST_BLUR. The image is reflected at its edges. */
FL_CHECKED fl_status fl_canvas_blur(fl_canvas *canvas, const int64_t sizes[2], double sigma,
                                    fl_error *error);
/* Applies Pillow's GaussianBlur, which is three box blurs that repeat the pixels at the edges.
 * `sigma` must be well below FL_LARGEST_BLUR / 2. */
FL_CHECKED fl_status fl_canvas_box_blur(fl_canvas *canvas, double sigma, fl_error *error);
