/* A function of whole batches may pad its rows to one shape. Rows from different calls then meet
 * under a mix, a concat or a cache, and only more padding can make them one array again. This finds
 * out which padding that is, by comparing what the function gives for a row alone and among others.
 */
#pragma once

#include "steps/general/callback.h"

enum { FL_MOST_ROWS_IN_PROBE = 8 };

/* Gives a filler to each of the step's results that the function pads with one value, on one side.
 * `rows` has the function's inputs, and `numbers` has the number of each of those rows. A function
 * that fails is no error here: its results are left as they are. */
FL_CHECKED fl_status fl_learn_padding(fl_callback_step *step, const fl_batch *rows,
                                      const int64_t *numbers, fl_error *error);
