/* The step of cache(). It keeps each value that passes through it, so that the steps before it run
 * only once for a row.
 *
 * The values belong to the step, and so to the dataset: all of a process's loaders share them. Each
 * column is kept separately, and only once some loader has wanted it. Nothing is ever dropped, so a
 * row that was found when its batch began is still there when the step runs. */
#pragma once

#include "steps/step.h"

/* The step serves a dataset with that many ids and columns. Values that do not fit in
 * `memory_limit`, which may be FL_AUTO, go to the cache folder. */
FL_CHECKED fl_status fl_cache_step_create(int64_t ids, int64_t columns, int64_t memory_limit,
                                          fl_step **out, fl_error *error);
