/* What the image steps share: their types, their arguments, and the one `run` of them all. */
#pragma once

#include "base/numbers.h"
#include "steps/step.h"

/* An image column's type, whatever the order of its dimensions. */
typedef struct fl_image_type {
    fl_dtype dtype;
    int64_t channels, height, width;
    bool channels_last;
    int64_t frames; /* of a clip; 0 for one image */
} fl_image_type;

/* What an image step sees of a column: uint8 pixels, or encoded bytes as RGB. */
FL_CHECKED fl_status fl_image_type_of(const fl_type *type, fl_image_type *out, fl_error *error);
fl_type fl_type_of_image(const fl_image_type *image);
/* The `bind` of a step whose result has this size; FL_UNEVEN where it varies. */
FL_CHECKED fl_status fl_bind_size(fl_type *type, int64_t width, int64_t height, fl_error *error);

/* Runs the work's chain of steps on one row: an image, or each frame of a clip. The steps draw the
 * same random numbers for every frame. Set the first three fields, and zero the rest. */
typedef struct fl_painter {
    fl_step_work *work;
    int64_t slot, frames;
    uint8_t *out;
    int64_t width, height;
    fl_plane_taps taps;
} fl_painter;

FL_CHECKED fl_status fl_paint(fl_painter *painter, int64_t frame, const fl_image *image,
                              fl_error *error);
void fl_painter_free(fl_painter *painter);

/* Opens each image, folds the work's chain of steps into a canvas, and renders it. */
FL_CHECKED fl_status fl_run_image_steps(const fl_step *step, fl_step_work *work, fl_error *error);

typedef struct fl_size {
    int64_t width, height;
    bool single; /* it was given as one number */
} fl_size;

/* `size`: one number, or height and width. */
FL_CHECKED fl_status fl_argument_size(fl_arguments *arguments, fl_size *out, fl_error *error);
/* `interpolation` and `antialias`. */
FL_CHECKED fl_status fl_argument_filter(fl_arguments *arguments, fl_filter *out, fl_error *error);
