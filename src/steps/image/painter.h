/* A painter runs a chain of image steps on one row, which is an image or the frames of a clip. It
 * has each step note its work on a canvas, and then renders the canvas into the row's slot. The
 * steps draw the same random numbers for every frame. */
#pragma once

#include "steps/image/image_step.h"

/* The caller sets `work`, `slot`, `frames` and perhaps `boxes`, and zeroes the rest. */
typedef struct fl_painter {
    fl_step_work *work;
    int64_t slot;
    int64_t frames;         /* The length of the clip, or 0 for a single image. */
    struct fl_boxes *boxes; /* The row's boxes, if the steps need them. */

    uint8_t *out;          /* The row's result, which the first frame allocates. */
    int64_t width, height; /* The size of the first frame's result. */
    fl_plane_taps taps;    /* Filter taps that later frames can use again. */
} fl_painter;

/* Paints frame number `frame` of the row, which is 0 for a single image. */
FL_CHECKED fl_status fl_paint(fl_painter *painter, int64_t frame, const fl_image *image,
                              fl_error *error);
/* Paints every frame of a row that lies in memory, given its first frame. */
FL_CHECKED fl_status fl_paint_frames(fl_painter *painter, fl_image first, fl_error *error);
void fl_painter_free(fl_painter *painter);

/* Calls `paint_row` with a new painter for each row of the work, until one fails. */
FL_CHECKED fl_status fl_paint_rows(fl_step_work *work,
                                   fl_status (*paint_row)(fl_painter *, fl_error *),
                                   fl_error *error);
/* Opens the image in a slot, or the first frame of the clip there. Sets `frames` to the length of
 * the clip, or to 0 for a single image. */
FL_CHECKED fl_status fl_open_frames(const fl_column *column, int64_t slot, fl_image *out,
                                    int64_t *frames, fl_error *error);
/* The same, for an array that is not missing, and that has the dtype and the rank of `type`. */
FL_CHECKED fl_status fl_open_array(const fl_type *type, const fl_array *value, fl_image *out,
                                   int64_t *frames, fl_error *error);
