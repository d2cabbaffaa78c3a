/* Brings each column of times to one unit, in all the datasets of a concat or a mix. */
#pragma once

#include "dataset/dataset.h"

/* Gives each column in the node's schema the finest unit that any child has for it. Every child
 * must have those columns. A child with coarser units is replaced by that child with converting
 * steps on top. */
FL_CHECKED fl_status fl_node_share_times(fl_dataset *node, fl_error *error);
