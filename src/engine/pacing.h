/* How far an engine may run ahead. These change speed and memory, never a batch. */
#pragma once

#include "engine/fetcher.h"

typedef struct fl_pacing {
    int64_t memory;
    int64_t threads;
    int64_t readers;    /* threads that may block in a read */
    int64_t batches;    /* made, or being made, and not yet handed over */
    int64_t runs;       /* admitted: being read, or somewhere between read and done */
    int64_t read_ahead; /* bytes that those runs may have been read into */
    fl_block_policy blocks;
    int64_t look_ahead;  /* steps: how far off the blocks are that are fetched already */
    int64_t idle_memory; /* bytes of buffers kept for reuse */
} fl_pacing;

/* Refuses a memory limit that cannot hold one batch. */
FL_CHECKED fl_status fl_pacing_choose(const fl_loader_options *options, const fl_plan *plan,
                                      const fl_order *order, int64_t ranks_on_machine,
                                      fl_pacing *out, fl_error *error);

/* Rows can need more memory than could be foreseen. The engine then tightens its pacing, a level at
 * a time; at the last it works on one row of one batch. */
enum { FL_TIGHTEST = 3 };

fl_pacing fl_pacing_tighten(const fl_pacing *pacing, int level);
