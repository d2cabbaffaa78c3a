/* A job is one batch in the making. Nothing here locks or waits: the scheduler decides when and on
 * which thread each part of a job runs.
 *
 * A job goes in rounds. For each round, the job's maker cuts the rows that can move into runs. The
 * runs go along their routes in parallel, until they finish, fail or reach a barrier. Between two
 * rounds a single thread has the job to itself. Whatever could depend on timing is decided then:
 * which error is reported, which rows are replaced, and what a batch-wide step sees. */
#pragma once

#include "base/numbers.h"
#include "column/batch.h"
#include "engine/bundles.h"
#include "engine/collation/batch_layout.h"
#include "engine/loader_states.h"
#include "engine/maker.h"
#include "io/outage.h"
#include "order/order.h"

/* How the rows of a batch are cut for a step that has an executor of its own. */
typedef struct fl_call_size {
    int64_t calls_in_batch; /* The fewest calls to cut a batch into, if it has enough rows. */
    int64_t most_rows;
} fl_call_size;

static inline int64_t fl_rows_in_call(fl_call_size size, int64_t batch_rows) {
    return fl_clamp(batch_rows / size.calls_in_batch, 1, size.most_rows);
}

/* What all the jobs of an engine have in common. */
typedef struct fl_job_settings {
    const fl_plan *plan;
    fl_batch_layout *layout;
    fl_batch_maker *maker;
    fl_output_allocator *output_allocator; /* Optional. */
    bool replace_bad_rows;
    bool keeps_nulls; /* If false, a row is bad if an output of numbers has a null in it. */
    /* Errors name a row by its id in the node that lies this far below the plan's dataset. */
    int64_t naming_level;
    fl_call_size call_size;

    /* The engine creates these three. */
    fl_budget *budget;
    fl_loader_states *loader_states; /* NULL if the steps get no such state. */
    fl_row_time *row_times;          /* One for each route. */
} fl_job_settings;

/* The value of `next_operation` for a row that its source has yet to decode. */
enum { FL_AT_SOURCE = -1 };

/* The row in one slot of a batch. During a round, only the run that has the row may touch this. */
typedef struct fl_row {
    int64_t id;
    fl_location location;
    int32_t block_set; /* Which of the source's block sets it is in, if the route goes by them. */
    /* An index into its route. At the route's length, the row is finished. */
    int16_t next_operation;
    int16_t substitutes; /* How many other rows have been tried in this slot. */
    bool is_fair_sample; /* It is a substitute that counts in its job's `sample`. */
    fl_error *failure;   /* Why the row failed in the current round, or NULL. */
    fl_error *replaced;  /* Why the slot's original row had to be replaced, or NULL. */
} fl_row;

/* A job claims rows from at most this many steps, since each claim may hold a file open. */
enum { FL_MOST_CLAIMS = 8 };

/* A job's share in making the rows that several loaders keep. See kept/row_claims.h. */
typedef struct fl_claiming {
    bool is_waiting; /* Other jobs are making its rows, so it has put off its first round. */
    uint32_t claimant;
    int64_t rows_lacking;
    int64_t progressed_at; /* The time at which `rows_lacking` last changed. */
    fl_carried_state *holds[FL_MOST_CLAIMS];
} fl_claiming;

/* NEW leads to IN_ROUND, which alternates with BETWEEN_ROUNDS. Either NEW or BETWEEN_ROUNDS can
 * lead to DONE or FAILED, and to BETWEEN_ROUNDS if the job is waiting for other jobs' rows. If
 * there is a collate_fn to call, COLLATED comes before DONE. The
 * phase says who owns the job. */
typedef enum fl_job_phase {
    FL_JOB_NEW,            /* The job's own task is planning the first round, or is about to. */
    FL_JOB_IN_ROUND,       /* Each run owns its rows, and nobody changes the rest. */
    FL_JOB_BETWEEN_ROUNDS, /* The job's own task is planning the next round, or is about to. */
    FL_JOB_COLLATED,       /* The job's own task is calling the collate_fn, or is about to. */
    FL_JOB_DONE,           /* It has a `batch`. The engine owns it until it is taken. */
    FL_JOB_FAILED,         /* It has no batch. It has a `failure`, unless it has been dropped. */
} fl_job_phase;

typedef struct fl_job {
    /* ---- Fixed from the start */

    const fl_job_settings *settings;
    fl_epoch *epoch;
    int64_t step, row_count;
    fl_bundle_limits bundle_limits;
    int64_t stash_bytes; /* What a thread may stash while it works on a bundle. */
    bool row_by_row;     /* Memory is so short that the job must work on one row at a time. */
    bool may_overflow;   /* It did not fit even row by row, so it may use the overflow. */
    bool has_overflowed; /* It used the overflow, here or in an actor. The loader warns. */

    /* Any thread may set this, to say that no more work on the job is of any use. */
    atomic_bool halted;

    /* ---- Set up by the maker */

    fl_buffer *storage;   /* It holds the arrays of this section, apart from the runs. */
    fl_column *variables; /* They begin with the plan's outputs. */
    int variable_count;
    bool is_collating; /* The maker has finished, and the runs write the batch's large columns. */
    fl_buffer *run_storage;
    struct fl_run *runs; /* The runs of the current round. */
    int64_t run_count;

    /* Only a maker that follows the routes sets these up. The arrays have an item for each slot,
     * apart from `bound`, and from `claims` and `bytes`, which have `plan->most_ranges`. */
    fl_row *rows;
    int64_t tracked_rows;  /* The length of `rows`: 0 until it is set up, and then `row_count`. */
    uint64_t *keys;        /* The rows' random keys. */
    uint64_t *frozen_keys; /* Keys that are the same in every epoch, for frozen operations. */
    uint64_t *deals;       /* The deals of the rows' picks. */
    fl_column **bound;     /* The variable for each of the plan's bindings, or NULL. */
    /* Each run has its own part of these four. */
    int64_t *slots, *row_numbers;
    struct fl_claim *claims;
    fl_buffer **bytes;
    bool passed_barrier;     /* A batch-wide step has seen the rows that are now in the slots. */
    bool has_replacements;   /* Some row has `replaced` set. */
    fl_outage_sample sample; /* It counts the substitutes that were drawn from a whole leaf. */
    fl_claiming claiming;

    /* ---- The result */

    fl_batch *batch;
    fl_error *failure;
    fl_totals totals; /* During a round, the engine's lock guards it. */
    /* The warning about the row with the lowest id, or NULL. It is guarded like `totals`. */
    fl_error *warning;

    /* ---- The scheduler's. The engine's lock guards these. */

    /* It cannot change while the job's task or one of its runs is at work, so they may read it. */
    fl_job_phase phase;
    struct fl_engine *engine;
    int64_t number; /* Jobs are numbered in the order in which they will be handed over. */
    fl_task task;
    fl_link link; /* In the engine's queue, until the job is taken or dropped. */
    int64_t unfinished_runs;
    fl_totals fetch_totals; /* What its reads have cost. It joins `totals` when the job is taken. */
    bool dropped; /* Nobody will take the job. It is destroyed as soon as its work stops. */
} fl_job;

/* Returns NULL if memory ran out. */
fl_job *fl_job_create(const fl_job_settings *settings, fl_epoch *epoch, int64_t step);
/* The job must be finished. */
void fl_job_destroy(fl_job *job);
/* Plans the next round, and returns the phase that the job should now enter: IN_ROUND, COLLATED,
 * DONE, FAILED, or BETWEEN_ROUNDS if the job must be advanced again after a rest. It runs very
 * small rounds itself. For a COLLATED job it calls the collate_fn instead. */
fl_job_phase fl_job_advance(fl_job *job);

static inline bool fl_job_is_finished(const fl_job *job) {
    return job->phase == FL_JOB_DONE || job->phase == FL_JOB_FAILED;
}

/* Returns why the original row of a slot was replaced, or NULL if it was not. */
static inline const fl_error *fl_job_replacement(const fl_job *job, int64_t slot) {
    return job->has_replacements ? job->rows[slot].replaced : NULL;
}

/* Returns true if every queued job from `first` up to `end`, but not `end` itself, has created its
 * first runs. If not, runs may yet appear that belong ahead of the runs of `end`. */
static inline bool fl_jobs_have_begun(const fl_job *first, const fl_job *end) {
    for (const fl_job *job = first; job != end; job = FL_CONTAINER(job->link.next, fl_job, link))
        if (job->phase == FL_JOB_NEW)
            return false;
    return true;
}

/* Copies an error to the heap. If memory has run out, returns a shared error that says so. */
fl_error *fl_failure_keep(const fl_error *error);
void fl_failure_free(fl_error *failure);

/* Fails with FL_ERROR_CANCELLED if the job has been halted. */
static inline fl_status fl_job_check_wanted(const fl_job *job, fl_error *error) {
    return atomic_load(&job->halted) ? FL_FAIL(error, FL_ERROR_CANCELLED, "the batch was cancelled")
                                     : FL_OK;
}
