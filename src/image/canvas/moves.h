/* A move is one crop, flip, resize, pad or warp of a canvas, with the numbers that were drawn for
 * it. A canvas can record its moves, so that they can be replayed on the image's annotations.
 *
 * The record is a list and not one matrix, because boxes are clipped by each crop, and because a
 * mask is sampled anew by each resize and warp. */
#pragma once

#include "image/canvas/canvas.h"

typedef enum fl_move_kind {
    FL_MOVE_CROP,
    FL_MOVE_FLIP,
    FL_MOVE_RESIZE,
    FL_MOVE_PAD,
    FL_MOVE_WARP,
} fl_move_kind;

/* Maps (x, y, 1) to a new (x, y). Each point is measured from the middle of its image. */
typedef struct fl_matrix {
    double rows[2][3];
} fl_matrix;

typedef struct fl_warp {
    fl_matrix forwards, backwards; /* From the source to the result, and the other way. */
    /* Where points take the middle of the result to be, from its top left corner. This is the true
     * middle, unless the result was expanded and its size rounded up. */
    double middle[2];
} fl_warp;

/* The arrays are indexed by fl_direction. */
typedef struct fl_move {
    fl_move_kind kind;
    int64_t before[2], after[2]; /* The size of the canvas. */
    /* What a crop or a pad adds to each coordinate. It is zero in other moves. */
    int64_t shift[2];
    union {
        fl_direction flip;
        fl_pad_mode pad_mode;
        fl_warp warp;
    };
} fl_move;

/* Adds the move to the canvas's record, if it keeps one. Call this before changing the canvas,
 * because the move's `before` is taken from it. */
void fl_canvas_record(fl_canvas *canvas, fl_move move);
