/* The user's collate_fn turns a job's collated batch into a result that only the front understands.
 * The result is a batch of one row, which has either an object of the front's or, if it comes from
 * another process, whichever values the front wrote there. */
#pragma once

#include "engine/job.h"

/* Replaces the job's batch with the result. It waits for the function or for a worker process. */
FL_CHECKED fl_status fl_job_call_collate_fn(fl_job *job, fl_error *error);

/* These carry a result from an actor. Reading sets `*out`, which the caller must release even after
 * a failure. */
void fl_wire_put_result(fl_wire *wire, const fl_batch *result);
FL_CHECKED fl_status fl_wire_get_result(fl_reader *in, fl_batch **out, fl_error *error);
