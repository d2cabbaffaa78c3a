/* Pacing is how far an engine may run ahead. It changes speed and memory, but never a batch. */
#pragma once

#include "engine/reads/fetcher.h"

typedef struct fl_pacing {
    int64_t memory;
    int64_t threads;
    int64_t readers; /* The threads that may block in a read. They are not among `threads`. */
    int64_t batches; /* The batches that may be in the making, or made and not yet taken. */
    int64_t runs; /* The runs that may be admitted: being read, waiting for a thread or running. */
    int64_t read_ahead; /* The bytes that admitted runs may have asked for, apart from blocks. */
    fl_bundle_limits bundle;
    int64_t stash_bytes; /* The size of each thread's stash. See base/memory/stash.h. */
    fl_call_size call_size;
    fl_block_policy blocks;
    int64_t look_ahead;  /* Blocks are fetched this many steps before they are needed. */
    int64_t batch_bytes; /* What a batch is expected to take. */
    int64_t idle_memory; /* The bytes of released buffers that are then kept for reuse. */
    /* At FL_TIGHTEST, the bytes that may go beyond `memory`, and the largest buffer that may. */
    int64_t overflow_memory, largest_in_overflow;
} fl_pacing;

/* Chooses whatever the options leave open. Refuses a memory limit that cannot hold one batch. */
FL_CHECKED fl_status fl_pacing_choose(const fl_loader_options *options, const fl_plan *plan,
                                      const fl_order *order, int64_t ranks_on_machine,
                                      fl_pacing *out, fl_error *error);

/* Returns the bytes of released buffers to keep, if batches turn out to take `batch_bytes`. */
int64_t fl_pacing_idle_memory(const fl_pacing *pacing, int64_t batch_bytes);

/* Rows can need more memory than could be foreseen. The engine then tightens its pacing, one level
 * at a time. At FL_ROW_BY_ROW it works on one row of one batch. If the batch still does not fit,
 * the last level lets small values and the source's blocks go beyond the limit, and the loader
 * warns. Such sizes cannot be known when the limit is accepted. */
enum { FL_ROW_BY_ROW = 3, FL_TIGHTEST = 4 };

fl_pacing fl_pacing_tighten(const fl_pacing *pacing, int level);
