/* The parts of fl_route_maker's first round, for makers that do something between them. */
#pragma once

#include "engine/job.h"

/* Allocates a new job's arrays and variables, and puts each row at the start of its route. */
FL_CHECKED fl_status fl_job_place_rows(fl_job *job, fl_error *error);
/* Gives the job runs for the rows that can move next. It gets none if every row is finished. */
FL_CHECKED fl_status fl_job_choose_runs(fl_job *job, fl_error *error);
