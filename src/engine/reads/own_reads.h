/* Reads the ranges that belong to one run alone, such as a row's whole file.
 *
 * A reader thread finds the ranges and allocates their buffers, without the engine's lock. If local
 * reads have lately been quick, as from the page cache, that thread then makes a series of reads by
 * itself, because waking a thread for each would cost more than the read. Otherwise, and as soon as
 * one read is slow, each read gets a thread of its own. The lock is taken once, after the last
 * read.
 *
 * The fetcher calls these functions. All but fl_own_reads_release need the engine's lock. */
#pragma once

#include "engine/reads/fetcher.h"

/* Starts the reads. When they are over, their buffers are in `run->bytes`, the rows whose reads
 * failed have been failed, and fl_fetcher_end_own_reads is called. */
void fl_own_reads_start(fl_fetcher *fetcher, fl_run *run);
/* Asks for the reads of a halted run to end early. */
void fl_own_reads_cancel(fl_run *run);
/* Returns the path of the run's first read that is not over, or NULL. */
const char *fl_own_reads_pending_path(const fl_run *run);
/* Releases the buffers of the run's own reads. */
void fl_own_reads_release(fl_run *run);
