/* Collation is the last stage of a job. It turns the job's outputs into the columns of a batch, as
 * the batch layout describes them. Large collated columns are written in a round of their own, so
 * that all the engine threads share the work. */
#pragma once

#include "engine/run.h"

/* Gives the job its batch, and may move the outputs' memory into it. If there are large columns to
 * write, the job is left `is_collating`, with the runs that write them. */
FL_CHECKED fl_status fl_collate(fl_job *job, fl_error *error);
/* Writes one run's share of the large columns. */
void fl_collate_run(fl_run *run);
