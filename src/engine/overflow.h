/* The last resort for a batch of small rows that turns out not to fit in the memory limit. The size
 * of text, lists and a function's results cannot always be foreseen, so the limit was accepted.
 *
 * A batch stops counting against the limit when it is handed over. By the time that a job
 * overflows, it is the only one and the trainer is waiting for it, so each of its rows may stop
 * counting as soon as it is made. The loader then warns. */
#pragma once

#include "engine/run.h"

/* Stops counting the small cells of the run's rows, up to the job's `overflow_allowed`. */
void fl_run_overflow(const fl_run *run);
