/* Reads the bytes that runs need. A run is parked, not waited for, until they are all there. A
 * block that rows share is read and unpacked once, and kept for a while after its last use.
 *
 * All calls are made under `lock`, which completions take too. */
#pragma once

#include <pthread.h>

#include "engine/job.h"

enum { FL_BLOCK_BUCKETS = 256 };

typedef struct fl_fetcher {
    pthread_mutex_t *lock;
    fl_budget *budget;
    fl_task_pool *readers, *workers;
    void (*resume)(fl_run *run); /* called under the lock */

    int64_t in_flight;
    fl_link reading; /* oldest first */
    fl_link idle_blocks;
    int64_t idle_bytes, idle_limit;
    struct fl_fetch *blocks[FL_BLOCK_BUCKETS];
} fl_fetcher;

/* The budget and the pools are set afterwards. */
void fl_fetcher_init(fl_fetcher *fetcher, pthread_mutex_t *lock, void (*resume)(fl_run *run));
void fl_fetcher_set_idle_limit(fl_fetcher *fetcher, int64_t bytes);

/* Starts the run's reads, and calls `resume`, now or later. Sets run->bytes_admitted. */
void fl_fetcher_request(fl_fetcher *fetcher, fl_run *run);
/* Hastens `resume` for a run whose job is halted. */
void fl_fetcher_cancel(fl_fetcher *fetcher, fl_run *run);
/* Fills run->bytes and fails the rows whose reads failed. This one needs no lock. */
void fl_fetcher_collect(fl_run *run);
void fl_fetcher_release(fl_fetcher *fetcher, fl_run *run);

/* The path of the oldest read in flight, or NULL. */
const char *fl_fetcher_oldest_path(const fl_fetcher *fetcher);
