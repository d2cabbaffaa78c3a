/* The steps of an order that has buckets. Making them takes time and memory for each row of the
 * epoch, and that time again for each earlier span. It reads no data. */
#pragma once

#include "order/buckets/step_list.h"

enum { FL_MOST_BUCKETED_ROWS = INT32_MAX };

/* Sets the parts of `order->bucketing` that depend on the ranks and the batch size. */
FL_CHECKED fl_status fl_bucketing_plan(fl_order *order, fl_error *error);
/* Lists the steps from a position to the end of its epoch. */
FL_CHECKED fl_status fl_bucketed_steps_create(const fl_order *order, const fl_position *from,
                                              fl_step_list **out, fl_error *error);
