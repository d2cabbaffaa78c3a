/* The fetcher reads the bytes that runs need. No thread waits for a read: the run is parked until
 * all its bytes have arrived. This file deals with blocks, and leaves the ranges that only one run
 * needs to own_reads.h.
 *
 * A block is a range that many rows share. It is read and expanded once, and can be fetched ahead
 * of its first row. It is kept until all its rows have come, or until none has come for a whole
 * shuffle window. Blocks have their own share of the memory. When that is full, a new block pushes
 * out blocks that no run is using.
 *
 * The fetcher shares the engine's lock. Every function but fl_fetcher_init, fl_fetcher_free and
 * fl_fetcher_collect needs it, and a read takes it when it completes. */
#pragma once

#include "base/threads/lock.h"
#include "engine/run.h"

typedef struct fl_block_policy {
    int64_t memory;   /* The share of the memory that blocks may take. */
    int64_t patience; /* A block is given up once this many rows have gone by without using it. */
    bool rows_come_once; /* No row repeats, so a block is used up once each of its rows has come. */
    bool keeps_all; /* The next epoch wants the same blocks, so they stay as long as they fit. */
} fl_block_policy;

typedef struct fl_fetcher {
    fl_lock *lock;

    /* ---- The owner sets these after fl_fetcher_init. */

    fl_budget *budget;
    fl_task_pool *readers;   /* Threads that may block in a read. */
    fl_task_pool *expanders; /* Threads that expand blocks. */
    /* Is called, under the lock, when all the reads of a run are over. */
    void (*resume)(fl_run *run);
    /* Is called, under the lock, when any fetch is over. */
    void (*on_progress)(struct fl_fetcher *fetcher);
    /* Is called under the lock. Returns the job with this number, or NULL if it was dropped. */
    fl_job *(*find_job)(struct fl_fetcher *fetcher, int64_t number);

    /* ---- The fetcher's own */

    int64_t in_flight;    /* The number of items in `reading` and `reading_runs`. */
    fl_link reading;      /* The fetches of blocks that are in flight, oldest first. */
    fl_link reading_runs; /* The runs whose own reads are in flight, oldest first. */
    int slowness;         /* How slow recent local reads have been. See own_reads.c. */
    bool has_lacked_room; /* Some run's blocks did not fit beside those that were still wanted. */
    fl_block_policy policy;
    int64_t rows_requested; /* The clock by which a block's age is measured. */
    int64_t block_bytes;
    fl_link idle;    /* Blocks that were used but have no claims now, least recently used first. */
    fl_link awaited; /* Blocks that were fetched ahead and have not been used yet. */
    /* A hash table of the blocks. It grows, since a wide table has a block for every column. */
    struct fl_fetch **buckets;
    size_t bucket_count, block_count; /* `bucket_count` is a power of two, or 0 at first. */
} fl_fetcher;

void fl_fetcher_init(fl_fetcher *fetcher, fl_lock *lock);
/* Every block must be gone by now. */
void fl_fetcher_free(fl_fetcher *fetcher);
/* A policy with no memory also cancels whatever is being fetched ahead. */
void fl_fetcher_set_policy(fl_fetcher *fetcher, fl_block_policy policy);

/* Returns whether the blocks that the run needs fit beside the blocks that are still wanted. */
bool fl_fetcher_has_room(fl_fetcher *fetcher, const fl_run *run);
/* Starts the run's reads. It calls `resume`, either now or later. */
void fl_fetcher_request(fl_fetcher *fetcher, fl_run *run);
/* Starts to fetch the blocks of a later row. Returns false if they do not fit yet. */
bool fl_fetcher_anticipate(fl_fetcher *fetcher, const fl_route *route, int64_t row,
                           int64_t priority);
/* Cancels the reads that only this run is waiting for, so that `resume` comes sooner. */
void fl_fetcher_cancel(fl_fetcher *fetcher, fl_run *run);
/* Is called by own_reads.c when a run's own reads are over. */
void fl_fetcher_end_own_reads(fl_fetcher *fetcher, fl_run *run);
/* Puts a resumed run's blocks in `run->bytes`, and fails the rows whose blocks failed. */
void fl_fetcher_collect(fl_run *run);
/* Gives up the run's blocks, and adds the cost of reading them to its job's `fetch_totals`. */
void fl_fetcher_release(fl_fetcher *fetcher, fl_run *run);

/* Returns the path of a read that has long been in flight, or NULL if none has begun. */
const char *fl_fetcher_oldest_path(const fl_fetcher *fetcher);
