/* What a loader has handed over, and what that cost. Its size does not grow with the run. */
#pragma once

#include "engine/engine.h"

enum { FL_WAIT_BUCKETS = 16 * 64, FL_MAX_LISTED_ROWS = 1000 };

typedef struct fl_stats {
    int64_t batches, rows, rows_replaced;
    fl_totals totals;
    int64_t elapsed; /* inside iterations: the time between them is not the loader's */
    int64_t first_wait, total_wait, longest_wait;
    int64_t waits[FL_WAIT_BUCKETS];
    fl_vector bad_rows; /* of int64_t: the first few, each once */
    fl_strings bad_row_messages;
} fl_stats;

/* `wait` is how long the trainer waited for the job, and `elapsed` the time since the last. */
void fl_stats_add(fl_stats *stats, const fl_job *job, int64_t wait, int64_t elapsed);
void fl_stats_free(fl_stats *stats);

typedef struct fl_stats_view {
    const fl_stats *stats;
    fl_engine_report engine;
    const fl_pacing *pacing;
} fl_stats_view;

FL_CHECKED fl_status fl_stats_write(const fl_stats_view *view, char **json, char **report,
                                    fl_error *error);
