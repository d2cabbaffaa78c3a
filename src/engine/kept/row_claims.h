/* A step that keeps rows saves a job from making them again. If the step shares its rows with other
 * loaders, a job also claims the rows that it is about to make, and those loaders wait for them.
 *
 * A job waits only before its first round, while it holds no claim, and it takes no engine thread
 * to do so. A job that holds a claim therefore always finishes, in whatever orders the loaders read
 * and whether or not their trainers take any batches. Claims change only speed. */
#pragma once

#include "engine/job.h"

/* It is fl_route_maker, with claims made before the first round. It needs loader states. */
extern fl_batch_maker fl_claiming_maker;

void fl_job_release_rows(fl_job *job);
