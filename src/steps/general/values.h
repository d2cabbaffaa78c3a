/* The step of with_column. It holds columns that the caller supplied, and looks each row up in
 * them. */
#pragma once

#include "steps/step.h"

/* The step copies `values`, which must have a row for each row of the dataset. */
FL_CHECKED fl_status fl_values_step_create(const fl_batch *values, fl_step **out, fl_error *error);
