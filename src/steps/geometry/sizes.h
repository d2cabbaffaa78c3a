/* Arguments and arithmetic that several of the steps in this folder share. */
#pragma once

#include "steps/image/image_step.h"

static inline fl_size fl_canvas_size(const fl_canvas *canvas) {
    return (fl_size){.width = fl_canvas_length(canvas, FL_ACROSS),
                     .height = fl_canvas_length(canvas, FL_DOWN)};
}

/* Returns the size to which torchvision's Resize takes an image, given one number. The image keeps
 * its aspect ratio, and its shorter side becomes `shorter`. */
fl_size fl_size_with_shorter_side(fl_size image, int64_t shorter);

/* Makes the length of a side from a number that may be out of any range. As in Python's int(), a
 * fraction is dropped. The result is at least 1. */
int64_t fl_side_from(double length);

typedef struct fl_side_range {
    int64_t least, most;
} fl_side_range;

/* Reads `min_size` and `max_size`, both of which are required. */
FL_CHECKED fl_status fl_argument_side_range(fl_arguments *arguments, fl_side_range *out,
                                            fl_error *error);

/* The `bind_type` of a step whose result may have any size. */
FL_CHECKED fl_status fl_bind_any_size(const fl_step *step, fl_type *type, fl_error *error);

/* Pads the right and the bottom of a canvas that is smaller than `size`. `border` gives the colour
 * and the mode. */
FL_CHECKED fl_status fl_canvas_pad_to(fl_canvas *canvas, fl_size size, fl_padding border,
                                      fl_error *error);
/* Crops the canvas to `size`, which must fit inside it, at a uniformly random place. */
void fl_canvas_crop_anywhere(fl_canvas *canvas, fl_size size, fl_random *random);
