/* What the image steps share: their types, and the one `run` of them all. */
#pragma once

#include "base/numbers.h"
#include "steps/image/image_arguments.h"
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
/* Of a value in a column of numbers; `channels_last` is how it is stored. */
fl_image_type fl_name_dimensions(const fl_type *type, const int64_t *shape);
fl_type fl_type_of_image(const fl_image_type *image);
/* The `bind` of a step whose result has this size; FL_UNEVEN where it varies. */
FL_CHECKED fl_status fl_bind_size(fl_type *type, int64_t width, int64_t height, fl_error *error);
/* The `bind` of one that keeps the size ... */
FL_CHECKED fl_status fl_bind_same_size(const fl_step *step, fl_type *type, fl_error *error);
/* ... and has an argument with `count` values: at most one, or one for each channel. */
FL_CHECKED fl_status fl_bind_values(const char *name, int count, fl_type *type, fl_error *error);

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

/* A row's image, or the first of its frames. `frames` is as in an fl_image_type. */
FL_CHECKED fl_status fl_open_frames(const fl_column *column, int64_t slot, fl_image *out,
                                    int64_t *frames, fl_error *error);
FL_CHECKED fl_status fl_paint_frames(fl_painter *painter, fl_image first, fl_error *error);
FL_CHECKED fl_status fl_paint_rows(fl_step_work *work,
                                   fl_status (*paint_row)(fl_painter *, fl_error *),
                                   fl_error *error);

/* Opens each image, folds the work's chain of steps into a canvas, and renders it. */
FL_CHECKED fl_status fl_run_image_steps(const fl_step *step, fl_step_work *work, fl_error *error);

/* ---- Masks; see mask.c */

/* It reads the mask and the image, and gives the mask. */
FL_CHECKED fl_status fl_mask_start_create(fl_step **out, fl_error *error);
/* It moves a mask's pixels as `leader` does those of an image with that many channels. */
FL_CHECKED fl_status fl_mask_follower_create(fl_step *leader, int64_t channels, uint8_t fill,
                                             fl_step **out, fl_error *error);
