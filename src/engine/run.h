/* A run is the engine's unit of work. It is some rows of one job that are at the same place on the
 * same route, or else all the rows that wait at one barrier. One thread at a time owns a run, and
 * takes its rows through as many operations as it can. */
#pragma once

#include "engine/job.h"

/* Cheap rows go in runs of up to this many. Heavy rows go in bundles: see bundles.h. */
enum { FL_ROWS_IN_LIGHT_RUN = 4096 };

#define FL_NOTHING_TO_READ (-2)

/* A row's need for one range. See reads/claims.h. */
typedef struct fl_claim {
    struct fl_fetch *fetch; /* The block, once the run has been admitted. Otherwise NULL. */
    struct fl_run *run;
    union {
        int64_t block; /* While `fetch` is NULL: a number, FL_UNSHARED or FL_NOTHING_TO_READ. */
        struct fl_claim *next_waiting;
    };
} fl_claim;

typedef struct fl_run {
    fl_task task; /* It starts the run's own reads, and later executes the run. */
    fl_job *job;
    const fl_route *route;
    int next_operation; /* An index into the route, or FL_AT_SOURCE. */
    int executor;       /* Where the run must be next: as in an fl_operation. */
    int64_t count;
    int64_t *slots;       /* The slots of its rows. A row that fails is taken out. */
    int64_t *row_numbers; /* Room for the rows' numbers or ids, for a source or a step to read. */
    bool is_bundle;       /* Its rows go along the route one after another. */
    bool has_failures;
    fl_totals totals;
    fl_error *warning; /* The first warning from a step, or NULL. Its `row` is the row's id. */

    /* ---- What must be read before the run can start */

    int ranges; /* The number of ranges that each row needs. */
    /* All its rows need the same ranges, so only the first row claims them. */
    bool in_one_block_set;
    bool reads_in_series; /* Its own reads are expected to be quick. */
    int64_t claim_count, block_claims, own_claims;
    int64_t own_bytes; /* What its own reads count for against the pacing's `read_ahead`. */
    fl_claim *claims;
    fl_buffer **bytes; /* The result of each claim, once the reads are over. */
    struct fl_fetcher *fetcher;
    /* It is set, without the lock, while the run's own reads are in flight. */
    _Atomic(struct fl_own_reads *) own_reads;

    /* ---- State that steps hand on. See steps/state.h. */

    int64_t affinity_group; /* The group that all its rows are in, or FL_NO_AFFINITY. */
    fl_carried_state *group_state;
    fl_carried_state *run_state; /* It lasts for one call of fl_run_advance. */

    /* ---- The engine's lock guards these. */

    bool admitted;
    int64_t reads_pending; /* Its own reads count as one. */
    fl_link reading_link;
    fl_link affinity_link;
} fl_run;

/* Cuts the first `count` slots in `job->slots` into runs for the job. If `as_one` is true, all of
 * them go in a single run. */
FL_CHECKED fl_status fl_job_cut_runs(fl_job *job, int64_t count, bool as_one, fl_error *error);

/* Takes the run as far as its present executor can. Returns true if the run must then go on, on the
 * executor that `run->executor` now names. */
bool fl_run_advance(fl_run *run);

/* Moves what a finished run has to report, which is its totals and its warning, to its job. */
void fl_run_report(fl_run *run);

/* Marks row number `index` of the run as failed, and adds the row's place to the message. The row
 * can be replaced only if `row_at_fault` and the cause is of a kind that a row can be to blame for.
 * Any other failure halts the job. */
void fl_run_fail(fl_run *run, int64_t index, bool row_at_fault, const fl_error *cause);

static inline const fl_operation *fl_run_operation(const fl_run *run) {
    return fl_route_operation(run->route, run->next_operation);
}

static inline const fl_route *fl_job_route(const fl_job *job, int64_t slot) {
    return fl_plan_route(job->settings->plan, job->rows[slot].location.leaf);
}

/* Returns the row's id in the dataset that the operation's step was added to. */
static inline int64_t fl_row_id_at(const fl_plan *plan, const fl_row *row,
                                   const fl_operation *operation) {
    return operation->level == FL_NONE
               ? row->location.row
               : fl_dataset_locate(plan->dataset, row->id, operation->level).row;
}

/* Where a row comes from, for a message. */
typedef struct fl_row_place {
    char text[PATH_MAX + 32];
} fl_row_place;

fl_row_place fl_job_place(const fl_job *job, int64_t slot);
