/* The step that concat and mix add to a dataset whose times are in a coarser unit, or a narrower
 * dtype, than those of the other datasets. */
#pragma once

#include "steps/step.h"

/* The step converts columns of times to a unit that is at least as fine. `dtype` is the columns'
 * own, or int64 for columns of int32. */
FL_CHECKED fl_status fl_convert_time_step_create(fl_time_unit from, fl_time_unit to, fl_dtype dtype,
                                                 fl_step **out, fl_error *error);
