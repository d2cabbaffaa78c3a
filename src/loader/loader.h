/* A loader is a position in an order, and an engine that it keeps pointed at that position. The
 * position counts only the batches that have been handed over, so the engine's work can be thrown
 * away at any time. */
#pragma once

#include "base/threads/lock.h"
#include "loader/ranks.h"
#include "loader/stats.h"

/* A loader gives each kind of warning at most once. */
typedef enum fl_warning {
    FL_WARNING_SMALL_WINDOW,
    FL_WARNING_SLOW_SHUFFLE,
    FL_WARNING_WASTED_READS,
    FL_WARNING_REPEATED_ROWS,
    FL_WARNING_CACHE_MISSES,
    FL_WARNING_CACHE_FULL,
    FL_WARNING_OVERFLOW,
    FL_WARNING_ABANDONED,
    FL_WARNING_REPLACED,
    FL_WARNING_SLOW_BATCH,
    FL_WARNING_LOCK_HELD,
    FL_WARNING_DELIVERY, /* See dataset/delivery.h. */
    FL_WARNING_ROW,      /* A step has warned about a row's value. */
    FL_WARNING_COUNT,
} fl_warning;

/* What the library's own loaders can set, beyond the public options. */
typedef struct fl_loader_extras {
    int64_t first_row, rows;       /* The range of the dataset that an epoch has. */
    const fl_allocator *allocator; /* Where the engine's budget gets its memory. */
    fl_batch_maker *maker;         /* NULL for fl_route_maker. */
    fl_front_options front;
    /* Gives the loader's order its buckets, if the options have `bucket_by`. That needs a pass. */
    fl_status (*find_buckets)(fl_loader *loader, fl_dataset *dataset, fl_error *error);
    fl_names collated;        /* As in fl_plan_options, if another loader will collate them. */
    bool visits_ids;          /* As in fl_plan_options. `rows` then counts ids. */
    bool keeps_nulls;         /* As in fl_job_settings. */
    bool stops_at_epoch_end;  /* As in fl_engine_settings. */
    bool skips_loader_states; /* As in fl_engine_settings. */
    int64_t naming_level;     /* As in fl_job_settings. */
    bool skips_failed_batch;  /* After reporting a bad row, it goes on with the next batch. */
    /* It is part of a larger call. It may then have no rows, and unless it has a monitor of its own
     * it reports to that call's cancel scope. Closing it leaves its workers running. */
    bool is_part_of_call;
} fl_loader_extras;

/* Returns the extras for looking once at some rows, just as they are. */
static inline fl_loader_extras fl_one_pass(int64_t first_row, int64_t rows) {
    return (fl_loader_extras){
        .first_row = first_row,
        .rows = rows,
        .allocator = &fl_system_allocator,
        .keeps_nulls = true,
        .stops_at_epoch_end = true,
        .skips_loader_states = true,
        .skips_failed_batch = true,
        .is_part_of_call = true,
    };
}

struct fl_loader {
    fl_references references;  /* The owner has one, and so does each iterator. */
    fl_loader_options options; /* It keeps none of the caller's names. */
    fl_loader_extras extras;
    unsigned generation; /* The process that the lock and the engine belong to; see fork.h. */

    fl_lock lock;       /* It guards the rest. It is never held while waiting for a batch. */
    fl_ranks job_ranks; /* The job's ranks, as they were last found. */
    fl_rank_part part;  /* Which part of its rank this process is. */
    fl_ranks ranks;     /* The ranks in use, in which every part counts as a rank. */
    /* What a framework has said about the ranks. Its world size is 0 if none has. */
    fl_ranks framework;
    /* The plan in here never changes, so it may be read without the lock. */
    fl_engine_settings settings;
    fl_order order; /* The loader has a reference to its buckets. */
    int64_t steps;  /* The steps in a whole epoch. With buckets, ask the epoch instead. */

    /* An iteration starts at the first step of `epoch`. That is the beginning of an epoch, or else
     * a position that was loaded. `step` counts the batches handed over since then. */
    fl_epoch *epoch;
    int64_t step;
    /* The `epoch` and `step` of the latest iteration. fl_loader_state needs them later. */
    fl_epoch *latest;
    int64_t latest_step;
    fl_vector replaced_slots;  /* Of int64_t: where the latest batch has a bad row's replacement. */
    const fl_iterator *active; /* The one iterator that may take batches, or NULL. */
    int64_t errors;            /* The rows that have been replaced in this iteration. */
    int64_t restarts;          /* How often this epoch has been left unfinished and begun again. */
    bool epoch_was_named; /* The user has asked for this epoch since the latest iteration began. */

    fl_engine *engine;   /* NULL until the first batch is asked for. */
    bool engine_in_step; /* The engine's next batch is the one that the loader wants next. */
    bool closed;

    fl_stats stats;
    fl_engine_report feeder_report; /* From the feeder that delivered the latest batch, if any. */
    bool warned[FL_WARNING_COUNT];
    fl_vector warnings[FL_WARNING_COUNT]; /* The texts that the caller has not yet taken. */
};

FL_CHECKED fl_status fl_loader_create_with(fl_dataset *dataset, const fl_loader_options *options,
                                           const fl_loader_extras *extras, fl_loader **out,
                                           fl_error *error);

/* ---- The stages of creating a loader */

/* Checks the options, and sets the loader's `options`, `settings` and `order` from them. It leaves
 * out whatever depends on the ranks. */
FL_CHECKED fl_status fl_loader_configure(fl_loader *loader, fl_dataset *dataset,
                                         const fl_loader_options *options, fl_error *error);
/* Has the sources parse and index what the order needs, and materialises the rows if that pays. */
FL_CHECKED fl_status fl_loader_prepare(fl_loader *loader, fl_error *error);
/* If the rows are those of a shuffled table, gives the loader a maker that gathers them quickly.
 * That may take a pass over the rows. Fails only if it is cancelled. */
FL_CHECKED fl_status fl_loader_choose_table_maker(fl_loader *loader, fl_error *error);

/* In a forked child, locking first forgets the parent's engine. */
void fl_loader_lock(fl_loader *loader);
void fl_loader_unlock(fl_loader *loader);

/* ---- The rest need the lock, unless the loader is still being created. */

/* What a loader would do as one of some ranks. */
typedef struct fl_rank_share {
    fl_order order;
    fl_pacing pacing;
    int64_t steps;
} fl_rank_share;

FL_CHECKED fl_status fl_loader_share_out(fl_loader *loader, const fl_ranks *ranks,
                                         fl_rank_share *share, fl_error *error);
/* Looks for the ranks, and follows them if they have changed. See fl_ranks_find for `insist`. */
FL_CHECKED fl_status fl_loader_follow_ranks(fl_loader *loader, bool insist, fl_error *error);

/* Returns where to write a warning, or NULL if a warning of this kind has been given already. */
fl_vector *fl_loader_warn(fl_loader *loader, fl_warning kind);
/* Makes the next iteration start at the first step of `epoch`. Takes over the reference. */
void fl_loader_move_to(fl_loader *loader, fl_epoch *epoch);
/* Goes back to where an unfinished iteration started. */
void fl_loader_rewind(fl_loader *loader);
/* Like fl_loader_rewind, for an iteration that is beginning. Warns if it will repeat batches that
 * the user has probably trained on. */
void fl_loader_start_over(fl_loader *loader);
/* Drops the engine's work. */
void fl_loader_pause(fl_loader *loader);
/* Goes to a position in this order, and ends any iteration. */
FL_CHECKED fl_status fl_loader_jump_to(fl_loader *loader, const fl_order *order,
                                       const fl_position *position, fl_error *error);
