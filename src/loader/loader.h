/* A loader is a position in an order, and an engine that it keeps pointed there. The position
 * counts only what has been handed over, so the engine's work can be thrown away at any time. */
#pragma once

#include <pthread.h>

#include "loader/stats.h"

/* Each is given at most once. */
typedef enum fl_warning {
    FL_WARNING_SMALL_WINDOW,
    FL_WARNING_SLOW_SHUFFLE,
    FL_WARNING_CACHE_MISSES,
    FL_WARNING_CACHE_FULL,
    FL_WARNING_ABANDONED,
    FL_WARNING_REPLACED,
    FL_WARNING_SLOW_BATCH,
    FL_WARNING_COUNT,
} fl_warning;

struct fl_loader {
    fl_references references;  /* the owner and each iterator */
    fl_loader_options options; /* without its columns */
    unsigned generation;

    pthread_mutex_t lock; /* guards the rest; never held while waiting for a batch */
    fl_ranks ranks, framework;
    fl_engine_settings settings; /* only the pacing changes */
    fl_order order;
    int64_t steps; /* in a whole epoch */

    fl_epoch
        *epoch;   /* from where an iteration starts: the epoch's beginning, or a loaded position */
    int64_t step; /* batches handed over since then */
    fl_epoch *latest; /* `epoch` and `step` of the latest iteration, even if it has ended */
    int64_t latest_step;
    const fl_iterator *active;
    int64_t errors;   /* rows replaced in this iteration */
    int64_t restarts; /* of this epoch */

    fl_engine *engine;
    bool engine_in_step; /* its next batch is the loader's */
    bool closed;

    fl_stats stats;
    bool warned[FL_WARNING_COUNT];
    fl_vector warnings[FL_WARNING_COUNT]; /* not yet taken */
};

/* What the public options do not reach. */
typedef struct fl_loader_extras {
    int64_t first_row, rows;
    bool single_pass;
    const fl_allocator *allocator;
    fl_row_store
        *filled; /* optional: by a single pass over ids in place of rows, which refuses nulls */
} fl_loader_extras;

FL_CHECKED fl_status fl_loader_create_with(fl_dataset *dataset, const fl_loader_options *options,
                                           const fl_loader_extras *extras, fl_loader **out,
                                           fl_error *error);
/* Checks the options, and sets the loader's `options`, `settings` and `order` from them, but for
 * what depends on the ranks. */
FL_CHECKED fl_status fl_loader_configure(fl_loader *loader, fl_dataset *dataset,
                                         const fl_loader_options *options,
                                         const fl_loader_extras *extras, fl_error *error);
/* Packs the rows, if they are a table's. */
FL_CHECKED fl_status fl_loader_materialise(fl_loader *loader, fl_error *error);
/* Has the sources parse and index what the order needs, and packs the rows. */
FL_CHECKED fl_status fl_loader_prepare(fl_loader *loader, fl_error *error);

void fl_loader_lock(fl_loader *loader);
void fl_loader_unlock(fl_loader *loader);

/* The rest are called under the lock. */

typedef struct fl_rank_share {
    fl_order order;
    fl_pacing pacing;
    int64_t steps;
} fl_rank_share;

/* What the loader would do as one of these ranks. */
FL_CHECKED fl_status fl_loader_share_out(fl_loader *loader, const fl_ranks *ranks,
                                         fl_rank_share *share, fl_error *error);
/* Looks for the ranks, and follows them if they have changed. `insist` is as for fl_ranks_find. */
FL_CHECKED fl_status fl_loader_follow_ranks(fl_loader *loader, bool insist, fl_error *error);

/* Where to write a warning; NULL if one of this kind has been given. */
fl_vector *fl_loader_warn(fl_loader *loader, fl_warning kind);
/* Takes `epoch`, from whose first step the next iteration starts. */
void fl_loader_move_to(fl_loader *loader, fl_epoch *epoch);
/* Back to where an abandoned iteration started. */
void fl_loader_rewind(fl_loader *loader);
void fl_loader_pause(fl_loader *loader);
