/* Collation is the last stage of a job. It turns the job's outputs into the columns of a batch, as
 * the batch layout describes them. */
#pragma once

#include "engine/job.h"

/* It may move the outputs' memory into the batch. */
FL_CHECKED fl_status fl_collate(fl_job *job, fl_batch **out, fl_error *error);
