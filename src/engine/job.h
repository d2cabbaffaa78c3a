/* One batch in the making. Nothing here locks or waits: the engine decides where and when it runs.
 *
 * A job goes in rounds. A round cuts the rows that can move into runs, which go along their routes
 * in parallel until they finish, fail or reach a step that needs the whole batch. Between rounds
 * one thread has the job to itself, and whatever could depend on timing is decided there: which
 * error is reported, which rows are replaced, and what a batch-wide step sees. */
#pragma once

#include "base/stages.h"
#include "column/batch.h"
#include "engine/indexes.h"
#include "order/order.h"
#include "plan/plan.h"
#include "table/row_store.h"

/* An executor is the engine's own threads, or those of the plan's callback with that index. */
#define FL_WORKERS FL_NONE

typedef struct fl_job_settings {
    fl_plan *plan;
    fl_row_store *row_store; /* the outputs of each id, if they have been made already */
    fl_row_store
        *filled; /* if they are being made: it gets each batch, whose ids follow each other */
    fl_output_allocator *output_allocator; /* for the outputs; optional */
    fl_budget *budget;
    fl_indexes *indexes; /* optional */
    bool replace_bad_rows;
    bool keeps_nulls; /* else a row that lacks a number is bad */
    int valid_at;     /* the place of the column `valid` among the outputs, or FL_NONE */
    int64_t threads;
} fl_job_settings;

typedef struct fl_row {
    int64_t id; /* its id in the dataset */
    fl_location location;
    int32_t block_set;
    int16_t progress; /* 0: at its source; n + 1: at operation n */
    int16_t substitutes;
    fl_error *failure;  /* in this round */
    fl_error *replaced; /* why the row that belongs here is not here */
} fl_row;

/* Its id in the dataset that the operation's step was added to. */
static inline int64_t fl_row_id_at(const fl_plan *plan, const fl_row *row,
                                   const fl_operation *operation) {
    return operation->level == FL_NONE
               ? row->location.row
               : fl_dataset_locate(plan->dataset, row->id, operation->level).row;
}

/* A row's need for one range. */
typedef struct fl_claim {
    struct fl_fetch *fetch;
    struct fl_run *run;
    struct fl_claim *next_waiting;
} fl_claim;

typedef struct fl_totals {
    int64_t bytes_read, frames_decoded, indexes_found, indexes_built, values_not_kept;
    int64_t times[FL_STAGE_COUNT];
} fl_totals;

static inline void fl_totals_add(fl_totals *totals, const fl_totals *more) {
    totals->bytes_read += more->bytes_read;
    totals->indexes_found += more->indexes_found;
    totals->indexes_built += more->indexes_built;
    totals->values_not_kept += more->values_not_kept;
    totals->frames_decoded += more->frames_decoded;
    for (int stage = 0; stage < FL_STAGE_COUNT; stage++)
        totals->times[stage] += more->times[stage];
}

/* Rows at the same place on one route, or all those at one batch-wide step. */
typedef struct fl_run {
    fl_task task;
    struct fl_job *job;
    const fl_route *route;
    int progress, executor;
    int64_t count;
    int64_t *slots;
    int64_t *rows; /* room for as many row numbers */
    /* `ranges` of each for each row, in a run that starts at its source or at a download; but for
     * the first alone if all are in one block set */
    int ranges;
    bool in_one_block_set;
    int64_t claim_count;
    fl_claim *claims;
    fl_buffer **bytes;
    fl_totals totals;
    bool has_failures;
    int64_t affinity_group; /* that all its rows are of; or FL_NO_AFFINITY */
    fl_carried_state *carried;
    fl_shared_image *shared; /* while it advances */

    /* Guarded by the engine's lock. */
    bool admitted;
    int64_t reads_pending, bytes_admitted;
    fl_link affinity_link;
} fl_run;

typedef struct fl_job {
    const fl_job_settings *settings;
    fl_epoch *epoch;
    int64_t step;
    bool row_by_row;    /* memory is short */
    atomic_bool halted; /* no more work is of any use */

    int64_t row_count;
    fl_buffer *storage;           /* holds the arrays that follow */
    fl_row *rows;                 /* NULL if they were materialised */
    uint64_t *keys, *frozen_keys; /* the latter only with a cache */
    fl_column *variables;
    fl_column **bound; /* by the plan's bindings */
    int64_t *slots, *row_numbers;
    fl_claim *claims;
    fl_buffer **bytes;
    bool passed_barrier;

    fl_buffer *run_storage;
    fl_run *runs;
    int64_t run_count;

    /* Once the last round is over, exactly one of these is set. */
    fl_batch *batch;
    fl_error *failure;

    /* The engine's, guarded by its lock. */
    struct fl_engine *engine;
    int64_t number;
    fl_task task;
    fl_link link;
    int64_t unfinished_runs;
    bool has_begun, finished, dropped;
    fl_totals totals; /* between rounds, the job's own */
} fl_job;

/* What a job takes for each row, besides the plan's variables. */
int64_t fl_job_row_cost(const fl_plan *plan);

/* NULL if memory ran out. */
fl_job *fl_job_create(const fl_job_settings *settings, fl_epoch *epoch, int64_t step);
void fl_job_destroy(fl_job *job);
/* Sets up the next round's runs, having done any slight rounds itself. False when there is none. */
bool fl_job_next_round(fl_job *job);

/* A copy on the heap. If memory has run out, it is a shared error that says so. */
fl_error *fl_failure_keep(const fl_error *error);
void fl_failure_free(fl_error *failure);

/* Marks the run's row as failed, and says in the message where it is. Unless `row_at_fault` and the
 * cause is the row's own, that halts the job. */
void fl_run_fail(fl_run *run, int64_t index, bool row_at_fault, const fl_error *cause);
/* Goes as far as run->executor can. True if the run must go on, on the executor that it now names.
 */
bool fl_run_advance(fl_run *run);

/* Of the queue, from `first` on. If not, some runs that come before the job's have yet to exist. */
static inline bool fl_jobs_have_begun(const fl_job *first, const fl_job *before) {
    for (const fl_job *job = first; job != before; job = FL_CONTAINER(job->link.next, fl_job, link))
        if (!job->has_begun)
            return false;
    return true;
}
