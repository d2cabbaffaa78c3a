/* What a loader has handed over, and what that cost. The statistics take bounded memory however
 * long the run is. All times are in nanoseconds. */
#pragma once

#include "engine/engine.h"

enum { FL_WAIT_BUCKETS = 16 * 64, FL_MAX_LISTED_ROWS = 1000 };

typedef struct fl_stats {
    int64_t batches, rows, rows_replaced;
    fl_totals totals;
    int64_t elapsed; /* The time inside iterations. The time between two is not counted. */
    int64_t first_wait, latest_wait, total_wait, longest_wait;
    /* The parts of those waits that came after the engine had delivered the batch. */
    int64_t first_hand_over, total_hand_over;
    int64_t waits[FL_WAIT_BUCKETS]; /* A histogram of the waits, for percentiles. */
    /* How often the interpreter's lock was tried during a callback, and how often it was taken. */
    int64_t lock_probes, lock_probes_taken;
    int64_t pauses_for_probes; /* How often a ready batch was held back for such a try. */
    const char *lock_holder;   /* The callback that ran when the lock was last found taken. */
    /* Of int64_t: the first FL_MAX_LISTED_ROWS distinct rows that were replaced. */
    fl_vector bad_rows;
    fl_strings bad_row_messages;
} fl_stats;

/* Counts a job whose batch is being handed over. `wait` is how long the trainer waited for that
 * batch, and `elapsed` is the time since the batch before it. */
void fl_stats_add(fl_stats *stats, const fl_job *job, int64_t wait, int64_t elapsed);
/* Adds the time that the caller took to pass the latest batch on to the trainer. */
void fl_stats_add_hand_over(fl_stats *stats, int64_t time);
void fl_stats_free(fl_stats *stats);

/* Everything that a report draws on. */
typedef struct fl_stats_view {
    const fl_stats *stats;
    fl_engine_report engine;
    const fl_pacing *pacing;
    const fl_plan *plan;
    const fl_batch_layout *layout;
    const fl_epoch *epoch; /* The latest epoch. `steps` of its steps have been handed over. */
    int64_t steps;
    bool rereads_blocks; /* The loader has warned that it will read blocks many times over. */
} fl_stats_view;

/* Implements fl_loader_stats. */
FL_CHECKED fl_status fl_stats_write(const fl_stats_view *view, char **json, char **report,
                                    fl_error *error);
