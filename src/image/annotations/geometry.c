#include "image/annotations/geometry.h"

#include <string.h>

fl_geometry fl_canvas_geometry(const fl_canvas *canvas) {
    fl_geometry geometry = {
        .after = {fl_canvas_length(canvas, FL_ACROSS), fl_canvas_length(canvas, FL_DOWN)},
        .moves = canvas->moves->data,
        .move_count = FL_VECTOR_COUNT(canvas->moves, fl_move)};
    memcpy(geometry.before, geometry.move_count > 0 ? geometry.moves->before : geometry.after,
           sizeof geometry.before);
    return geometry;
}

/* Returns the move's map, for points that are measured from the top left corner. */
static fl_matrix matrix_of(const fl_move *move) {
    fl_matrix made = {{{1, 0, (double)move->shift[0]}, {0, 1, (double)move->shift[1]}}};
    for (int axis = 0; axis < 2; axis++) {
        double *row = made.rows[axis];
        if (move->kind == FL_MOVE_RESIZE) {
            row[axis] = (double)move->after[axis] / (double)move->before[axis];
        } else if (move->kind == FL_MOVE_FLIP && (int)move->flip == axis) {
            row[axis] = -1;
            row[2] = (double)move->before[axis];
        } else if (move->kind == FL_MOVE_WARP) {
            memcpy(row, move->warp.forwards.rows[axis], sizeof made.rows[axis]);
            row[2] += move->warp.middle[axis] -
                      (row[0] * (double)move->before[0] + row[1] * (double)move->before[1]) / 2;
        }
    }
    return made;
}

void fl_move_point(const fl_move *move, float point[2]) {
    fl_matrix matrix = matrix_of(move);
    float x = point[0], y = point[1];
    for (int axis = 0; axis < 2; axis++) {
        const double *row = matrix.rows[axis];
        point[axis] = move->kind == FL_MOVE_WARP ? (float)(row[0] * x + row[1] * y + row[2])
                                                 : (float)row[axis] * point[axis] + (float)row[2];
    }
}

fl_matrix fl_matrix_then(fl_matrix first, fl_matrix next) {
    fl_matrix both;
    for (int row = 0; row < 2; row++)
        for (int column = 0; column < 3; column++)
            both.rows[row][column] = next.rows[row][0] * first.rows[0][column] +
                                     next.rows[row][1] * first.rows[1][column] +
                                     (column == 2 ? next.rows[row][2] : 0);
    return both;
}

fl_matrix fl_geometry_matrix(const fl_geometry *geometry) {
    fl_matrix total = {{{1, 0, 0}, {0, 1, 0}}};
    for (size_t i = 0; i < geometry->move_count; i++)
        total = fl_matrix_then(total, matrix_of(&geometry->moves[i]));
    return total;
}
