/* Names what limits a loader's speed, with advice that suits the loader's data. */
#pragma once

#include "loader/stats.h"

typedef struct fl_bottleneck {
    const char *name;
    char advice[512];
    int64_t workers_needed; /* To keep up with the trainer, or 0 if the loader has none. */
} fl_bottleneck;

fl_bottleneck fl_bottleneck_find(const fl_stats_view *view);

/* Estimates the share of the time for which callbacks have held the interpreter's lock. */
double fl_lock_share(const fl_stats *stats);
/* Returns whether that share is large enough to slow a training step. */
bool fl_lock_is_contended(const fl_stats *stats);
/* Says which function holds the lock, and what to do about it. */
void fl_lock_advise(const fl_stats *stats, int64_t threads, fl_vector *out);
