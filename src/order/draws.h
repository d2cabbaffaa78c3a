/* Rows drawn by weight, with replacement.
 *
 * The rows lie along a line, each as wide as its weight. The line is cut into as many equal strips
 * as there are draws, and each draw is a random point in its own strip. So a row comes within two
 * of the times that it should, and neighbouring draws are neighbouring rows, which keeps a window
 * shuffle's reads together. */
#pragma once

#include "base/error.h"

typedef struct fl_draws {
    int64_t count, rows;
    int64_t *starts; /* of each row on the line */
} fl_draws;

/* The weights must be finite, none negative and one at least positive. */
FL_CHECKED fl_status fl_draws_init(fl_draws *draws, const double *weights, int64_t rows,
                                   int64_t count, fl_error *error);
int64_t fl_draws_row(const fl_draws *draws, int64_t draw, uint64_t key);
/* How many draws give rows before this one, which may be the one past the last. */
int64_t fl_draws_before(const fl_draws *draws, int64_t row, uint64_t key);
/* For starts that were loaded. */
bool fl_draws_are_sound(const fl_draws *draws);
