#include "engine/job.h"

#include <stdlib.h>

#include "base/assert.h"
#include "engine/collation/collate.h"
#include "engine/collation/collate_fn.h"
#include "engine/kept/row_claims.h"
#include "engine/run.h"

static fl_error out_of_memory = {.status = FL_ERROR_MEMORY, .row = -1, .message = "out of memory"};

fl_error *fl_failure_keep(const fl_error *error) {
    fl_error *copy = malloc(sizeof *copy);
    return copy ? memcpy(copy, error, sizeof *copy) : &out_of_memory;
}

void fl_failure_free(fl_error *failure) {
    if (failure != &out_of_memory)
        free(failure);
}

fl_job *fl_job_create(const fl_job_settings *settings, fl_epoch *epoch, int64_t step) {
    fl_job *job = calloc(1, sizeof *job);
    if (!job)
        return NULL;
    job->phase = FL_JOB_NEW;
    job->settings = settings;
    job->epoch = fl_epoch_retain(epoch);
    job->step = step;
    job->row_count = fl_epoch_batch_rows(epoch, step);
    return job;
}

/* Lets go of what only an unfinished job needs. */
static void end_work(fl_job *job) {
    fl_job_release_rows(job);
    for (int i = 0; i < job->variable_count; i++)
        fl_column_free(&job->variables[i]);
    job->variable_count = 0;
}

void fl_job_destroy(fl_job *job) {
    FL_ASSERT(fl_job_is_finished(job) && job->unfinished_runs == 0);
    end_work(job);
    bool is_flawless = job->phase == FL_JOB_DONE && !job->has_replacements;
    for (int64_t slot = 0; !is_flawless && slot < job->tracked_rows; slot++) {
        if (!job->rows[slot].failure && !job->rows[slot].replaced)
            continue;
        fl_failure_free(job->rows[slot].failure);
        fl_failure_free(job->rows[slot].replaced);
    }
    fl_buffer_release(job->storage);
    fl_buffer_release(job->run_storage);
    fl_batch_release(job->batch);
    fl_failure_free(job->failure);
    fl_failure_free(job->warning);
    fl_epoch_release(job->epoch);
    free(job);
}

/* Returns true if handing the runs to other threads would cost more than doing their work here.
 * That happens when a mix of tables has a few rows from each. */
static bool runs_inline(const fl_job *job) {
    int64_t rows = 0;
    for (const fl_run *run = job->runs; run < job->runs + job->run_count; run++) {
        if (run->route->is_heavy || run->route->has_row_executor || run->claim_count > 0 ||
            run->executor != FL_ENGINE_THREADS)
            return false;
        rows += run->count;
    }
    return rows <= FL_ROWS_IN_LIGHT_RUN;
}

static void free_runs(fl_job *job) {
    fl_buffer_release(job->run_storage);
    job->run_storage = NULL;
    job->run_count = 0;
}

static fl_status plan_round(fl_job *job, bool is_first, fl_error *error) {
    free_runs(job);
    if (is_first)
        FL_TRY(fl_job_check_wanted(job, error));
    return job->settings->maker->plan_round(job->settings->maker, job, is_first, error);
}

/* On success the job has runs for other threads, or has its batch, or is waiting. */
static fl_status advance(fl_job *job, fl_error *error) {
    if (job->is_collating) {
        free_runs(job);
        return fl_job_check_wanted(job, error);
    }
    FL_TRY(plan_round(job, job->phase == FL_JOB_NEW, error));
    while (job->run_count > 0 && runs_inline(job)) {
        for (fl_run *run = job->runs; run < job->runs + job->run_count; run++) {
            fl_run_advance(run);
            fl_run_report(run);
        }
        FL_TRY(plan_round(job, false, error));
    }
    bool goes_on = job->run_count > 0 || job->claiming.is_waiting;
    /* A maker that delegates may already have the result of a collate_fn. */
    return goes_on || job->batch ? FL_OK : fl_collate(job, error);
}

static fl_job_phase fail(fl_job *job, const fl_error *error) {
    job->failure = fl_failure_keep(error);
    end_work(job);
    fl_batch_release(job->batch);
    job->batch = NULL;
    return FL_JOB_FAILED;
}

fl_job_phase fl_job_advance(fl_job *job) {
    fl_error error;
    if (job->phase == FL_JOB_COLLATED)
        return fl_job_call_collate_fn(job, &error) == FL_OK ? FL_JOB_DONE : fail(job, &error);
    FL_ASSERT(job->phase == FL_JOB_NEW || job->phase == FL_JOB_BETWEEN_ROUNDS);
    FL_ASSERT(job->unfinished_runs == 0);
    /* Whether a row fits in memory must not depend on what the steps happen to be holding. */
    fl_loader_states_notify(job->settings->loader_states,
                            job->row_by_row ? FL_STEP_MEMORY_IS_SHORT : FL_STEP_BETWEEN_ROUNDS);
    if (advance(job, &error) != FL_OK)
        return fail(job, &error);
    if (job->run_count > 0)
        return FL_JOB_IN_ROUND;
    if (job->claiming.is_waiting)
        return FL_JOB_BETWEEN_ROUNDS;
    end_work(job);
    bool has_call_left = job->settings->layout->collate_fn && !job->settings->maker->delegates;
    return has_call_left ? FL_JOB_COLLATED : FL_JOB_DONE;
}
