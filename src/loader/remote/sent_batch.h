/* A batch whose rows are named in the request. An actor has no buckets, so it cannot work out the
 * rows of a bucketed batch from its position. */
#pragma once

#include "column/wire.h"
#include "engine/job.h"
#include "order/buckets/step_list.h"

/* The job's epoch must follow a step list, and its rows must have been placed. */
void fl_sent_batch_write(fl_wire *wire, const fl_job *job);
/* Makes an epoch whose one step has that batch. Its ids must be less than `ids`. */
FL_CHECKED fl_status fl_sent_batch_read(fl_reader *in, const fl_order *order, int64_t ids,
                                        fl_epoch **out, fl_error *error);
