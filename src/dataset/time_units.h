/* Brings a column of times to one unit, in all the datasets of a concat or a mix. */
#pragma once

#include "dataset/dataset.h"

/* Sets `out` to the finest unit that any child has for the column, which every child must have. A
 * child with a coarser unit is replaced by that child with a converting step on top. */
FL_CHECKED fl_status fl_node_share_time(fl_dataset *node, const char *name, fl_time *out,
                                        fl_error *error);
