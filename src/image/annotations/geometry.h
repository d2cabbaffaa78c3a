/* An image's geometry is the list of its moves. This file takes points through them. Coordinates
 * are continuous: pixel i covers the interval from i to i + 1. */
#pragma once

#include "image/canvas/moves.h"

typedef struct fl_geometry {
    int64_t before[2], after[2]; /* The image's width and height, before and after all the moves. */
    const fl_move *moves;        /* Borrowed. */
    size_t move_count;
} fl_geometry;

/* Returns a view of the canvas's record, which is valid until its next move. */
fl_geometry fl_canvas_geometry(const fl_canvas *canvas);

/* Takes (x, y) through one move, rounding as torchvision does. */
void fl_move_point(const fl_move *move, float point[2]);
/* Returns the map that applies `first` and then `next`. */
fl_matrix fl_matrix_then(fl_matrix first, fl_matrix next);
/* Returns the map from the image before the moves to the image after them. Unlike a warp's matrix,
 * it measures points from the top left corner. It does not say what crops have cut off. */
fl_matrix fl_geometry_matrix(const fl_geometry *geometry);
