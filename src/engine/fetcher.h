/* Reads the bytes that runs need. A run is parked, not waited for, until they are all there.
 *
 * A block that rows share is read and expanded once. It is kept until all its rows have come or
 * none has for a whole window, and can be fetched ahead of its first. Blocks have a share of the
 * memory, which those that nobody is using make way in.
 *
 * All calls are made under `lock`, which completions take too. */
#pragma once

#include <pthread.h>

#include "engine/job.h"

enum { FL_BLOCK_BUCKETS = 4096 };

typedef struct fl_block_policy {
    int64_t memory;
    int64_t patience;    /* the rows that may pass a block by before it is given up */
    bool rows_come_once; /* so a block is used up after as many uses as it has rows */
    bool keeps_all;      /* while they fit, since the next epoch wants the same */
} fl_block_policy;

typedef struct fl_fetcher {
    pthread_mutex_t *lock;
    fl_budget *budget;
    fl_task_pool *readers, *workers;
    /* These two are called under the lock. */
    void (*resume)(fl_run *run);
    void (*on_progress)(struct fl_fetcher *fetcher); /* a fetch has ended */

    int64_t in_flight;
    fl_link reading; /* oldest first */
    fl_block_policy policy;
    int64_t rows_requested;
    int64_t block_bytes;
    fl_link idle;    /* least recently used first */
    fl_link awaited; /* fetched ahead */
    struct fl_fetch *blocks[FL_BLOCK_BUCKETS];
} fl_fetcher;

/* The rest of the first group is set afterwards. */
void fl_fetcher_init(fl_fetcher *fetcher, pthread_mutex_t *lock);
/* With no memory, also gives up whatever is being fetched ahead. */
void fl_fetcher_set_policy(fl_fetcher *fetcher, fl_block_policy policy);

/* Whether the blocks that the run needs fit beside those that are still wanted. */
bool fl_fetcher_has_room(fl_fetcher *fetcher, const fl_run *run);
/* Starts the run's reads, and calls `resume`, now or later. Sets run->bytes_admitted. */
void fl_fetcher_request(fl_fetcher *fetcher, fl_run *run);
/* Starts on the blocks of a row that is to come. False if there is no room for them yet. */
bool fl_fetcher_anticipate(fl_fetcher *fetcher, const fl_route *route, int64_t row,
                           int64_t priority);
/* Hastens `resume` for a run whose job is halted. */
void fl_fetcher_cancel(fl_fetcher *fetcher, fl_run *run);
/* Fills run->bytes and fails the rows whose reads failed. This one needs no lock. */
void fl_fetcher_collect(fl_run *run);
void fl_fetcher_release(fl_fetcher *fetcher, fl_run *run);

/* The path of the oldest read in flight, or NULL. */
const char *fl_fetcher_oldest_path(const fl_fetcher *fetcher);
