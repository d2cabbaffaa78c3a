/* A feeder makes the batches whose rows its caller names. It borrows a loader's plan, options and
 * statistics, but has an engine of its own, so any number of feeders can work at once. */
#include <stdlib.h>

#include "base/clock.h"
#include "base/numbers.h"
#include "base/threads/fork.h"
#include "loader/loader.h"
#include "order/buckets/step_list.h"
#include "order/fed_batch.h"

struct fl_feeder {
    fl_loader *loader;
    unsigned generation; /* The process that the engine belongs to; see fork.h. */
    fl_engine *engine;
    fl_order order;

    fl_epoch *last;   /* The latest batch that was fed, or NULL. */
    int64_t waiting;  /* The batches that have been fed, and not yet taken. */
    int64_t asked_at; /* When the next batch was first asked for, or 0 if it has not been. */
    int64_t delivered_at;
};

static fl_status start_engine(fl_feeder *feeder, fl_error *error) {
    fl_loader *loader = feeder->loader;
    if (loader->closed)
        return FL_REFUSE(error, "the loader is closed");
    const fl_plan *plan = loader->settings.job.plan;
    if (plan->dataset->varies || fl_workers_make_batches(plan->workers))
        return FL_REFUSE(error, "rows cannot be fed to a mix, to a resampled dataset or to actors");
    feeder->order = loader->order;
    return fl_engine_create(&loader->settings, &feeder->engine, error);
}

fl_status fl_feeder_create(fl_loader *loader, fl_feeder **out, fl_error *error) {
    fl_feeder *feeder = calloc(1, sizeof *feeder);
    if (!feeder)
        return FL_OUT_OF_MEMORY(error);
    fl_reference_add(&loader->references);
    feeder->loader = loader;
    feeder->generation = fl_process_generation();
    fl_loader_lock(loader);
    fl_status status = start_engine(feeder, error);
    fl_loader_unlock(loader);
    if (status == FL_OK)
        *out = feeder;
    else
        fl_feeder_release(feeder);
    return status;
}

void fl_feeder_release(fl_feeder *feeder) {
    if (!feeder)
        return;
    /* In a forked child, the engine has no threads and may be in any state. */
    if (feeder->engine && feeder->generation == fl_process_generation()) {
        fl_engine_close(feeder->engine);
        fl_engine_release(feeder->engine);
    }
    fl_epoch_release(feeder->last);
    fl_loader_release(feeder->loader);
    free(feeder);
}

static fl_status check_process(const fl_feeder *feeder, fl_error *error) {
    if (feeder->generation != fl_process_generation())
        return FL_REFUSE(error, "this iteration began in another process; begin a new one here");
    return FL_OK;
}

fl_status fl_feeder_add(fl_feeder *feeder, const int64_t *rows, int64_t count, uint64_t key,
                        fl_error *error) {
    FL_TRY(check_process(feeder, error));
    fl_epoch *batch;
    FL_TRY(fl_fed_batch_create(&feeder->order, rows, count, key, &batch, error));
    if (feeder->last) {
        fl_epoch_append(feeder->last, batch);
        fl_engine_continue(feeder->engine);
    } else {
        fl_engine_seek(feeder->engine, batch, 0);
    }
    fl_epoch_release(feeder->last);
    feeder->last = batch;
    feeder->waiting++;
    return FL_OK;
}

static void count_batch(fl_feeder *feeder, const fl_job *job) {
    int64_t now = fl_now(), since = feeder->delivered_at ? feeder->delivered_at : feeder->asked_at;
    fl_engine_report report = fl_engine_describe(feeder->engine);
    fl_loader_lock(feeder->loader);
    fl_stats_add(&feeder->loader->stats, job, now - feeder->asked_at, now - since);
    feeder->loader->feeder_report = report;
    fl_loader_unlock(feeder->loader);
    feeder->delivered_at = now;
}

static void deliver(fl_feeder *feeder, fl_job *job, fl_batch **out, fl_error *error) {
    const fl_error *flaw = job->phase == FL_JOB_FAILED ? job->failure : job->warning;
    if (flaw) {
        fl_error_copy(error, flaw);
        *out = NULL;
    } else {
        count_batch(feeder, job);
        *out = job->batch;
        job->batch = NULL;
    }
    feeder->waiting--;
    feeder->asked_at = 0;
}

fl_status fl_feeder_take(fl_feeder *feeder, int timeout_ms, fl_batch **out, fl_error *error) {
    FL_TRY(check_process(feeder, error));
    if (feeder->waiting == 0)
        return FL_END;
    int64_t now = fl_now(), deadline = now + timeout_ms * FL_MILLISECOND;
    if (feeder->asked_at == 0)
        feeder->asked_at = now;
    fl_job *job;
    fl_status status;
    while ((status = fl_engine_take(feeder->engine, &job, error)) == FL_PENDING &&
           fl_now() < deadline)
        fl_engine_wait(feeder->engine, deadline);
    FL_TRY(status);
    deliver(feeder, job, out, error);
    fl_job_destroy(job);
    return FL_OK;
}
