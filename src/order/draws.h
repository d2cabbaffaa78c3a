/* Draws rows by weight, with replacement. This is how a dataset is resampled.
 *
 * The rows lie along a line, each as wide as its weight. The line is cut into one equal strip for
 * each draw, and a draw is a random point in its own strip. The number of times that a row is drawn
 * is therefore within two of the expected number. Neighbouring draws also give neighbouring rows,
 * which keeps the reads of a window shuffle together.
 *
 * The table takes 8 bytes for each row, and a draw is one binary search. */
#pragma once

#include "base/error.h"

typedef struct fl_draws {
    int64_t count, rows; /* the number of draws, and of rows to draw from */
    int64_t *starts;     /* where each row starts on the line */
} fl_draws;

/* Prepares `count` draws from `rows` weights. The weights must be finite and not negative, and at
 * least one must be positive. The caller must free draws->starts. */
FL_CHECKED fl_status fl_draws_init(fl_draws *draws, const double *weights, int64_t rows,
                                   int64_t count, fl_error *error);
/* Prepares the same draws for rows that are numbered differently: the new row i has the weight of
 * the old row rows[i]. The caller must free out->starts. */
FL_CHECKED fl_status fl_draws_reorder(const fl_draws *draws, const int64_t *rows, fl_draws *out,
                                      fl_error *error);
/* Returns the row that draw number `draw` gives. `key` seeds the point within each strip. */
int64_t fl_draws_row(const fl_draws *draws, int64_t draw, uint64_t key);
/* Returns how many draws give a row before `row`. `row` may be one past the last row. */
int64_t fl_draws_before(const fl_draws *draws, int64_t row, uint64_t key);
/* Returns true if `starts` is a valid table. Check this after loading a saved dataset. */
bool fl_draws_are_sound(const fl_draws *draws);
