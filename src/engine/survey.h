/* One pass over one column, for a verb that needs to know its values. */
#pragma once

#include "dataset/dataset.h"

/* `value` is missing for a null. */
typedef fl_status fl_surveyor(void *context, int64_t row, const fl_array *value, fl_error *error);

/* Reads no other column. `monitor` may be NULL. */
FL_CHECKED fl_status fl_survey(fl_dataset *dataset, const char *column, const fl_monitor *monitor,
                               fl_surveyor *see, void *context, fl_error *error);
