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

static fl_status start_engine(fl_feeder *self, fl_error *error) {
    fl_loader *loader = self->loader;
    if (loader->closed)
        return FL_REFUSE(error, "the loader is closed");
    const fl_plan *plan = loader->settings.job.plan;
    if (plan->dataset->varies || fl_workers_make_batches(plan->workers))
        return FL_REFUSE(error, "rows cannot be fed to a mix, to a resampled dataset or to actors");
    self->order = loader->order;
    return fl_engine_create(&loader->settings, &self->engine, error);
}

fl_status fl_feeder_create(fl_loader *loader, fl_feeder **out, fl_error *error) {
    fl_feeder *self = calloc(1, sizeof *self);
    if (!self)
        return FL_OUT_OF_MEMORY(error);
    fl_reference_add(&loader->references);
    self->loader = loader;
    self->generation = fl_process_generation();
    fl_loader_lock(loader);
    fl_status status = start_engine(self, error);
    fl_loader_unlock(loader);
    if (status == FL_OK)
        *out = self;
    else
        fl_feeder_release(self);
    return status;
}

void fl_feeder_release(fl_feeder *self) {
    if (!self)
        return;
    /* In a forked child, the engine has no threads and may be in any state. */
    if (self->engine && self->generation == fl_process_generation()) {
        fl_engine_close(self->engine);
        fl_engine_release(self->engine);
    }
    fl_epoch_release(self->last);
    fl_loader_release(self->loader);
    free(self);
}

static fl_status check_process(const fl_feeder *self, fl_error *error) {
    if (self->generation != fl_process_generation())
        return FL_REFUSE(error, "this iteration began in another process; begin a new one here");
    return FL_OK;
}

fl_status fl_feeder_add(fl_feeder *self, const int64_t *rows, int64_t count, uint64_t key,
                        fl_error *error) {
    FL_TRY(check_process(self, error));
    fl_epoch *batch;
    FL_TRY(fl_fed_batch_create(&self->order, rows, count, key, &batch, error));
    if (self->last)
        fl_epoch_append(self->last, batch);
    else
        fl_engine_seek(self->engine, batch, 0);
    fl_epoch_release(self->last);
    self->last = batch;
    self->waiting++;
    return FL_OK;
}

static void count_batch(fl_feeder *self, const fl_job *job) {
    int64_t now = fl_now(), since = self->delivered_at ? self->delivered_at : self->asked_at;
    fl_engine_report report = fl_engine_describe(self->engine);
    fl_loader_lock(self->loader);
    fl_stats_add(&self->loader->stats, job, now - self->asked_at, now - since);
    self->loader->feeder_report = report;
    fl_loader_unlock(self->loader);
    self->delivered_at = now;
}

static void deliver(fl_feeder *self, fl_job *job, fl_batch **out, fl_error *error) {
    const fl_error *flaw = job->phase == FL_JOB_FAILED ? job->failure : job->warning;
    if (flaw) {
        fl_error_copy(error, flaw);
        *out = NULL;
    } else {
        count_batch(self, job);
        *out = job->batch;
        job->batch = NULL;
    }
    self->waiting--;
    self->asked_at = 0;
}

fl_status fl_feeder_take(fl_feeder *self, int timeout_ms, fl_batch **out, fl_error *error) {
    FL_TRY(check_process(self, error));
    if (self->waiting == 0)
        return FL_END;
    int64_t now = fl_now(), deadline = now + timeout_ms * FL_MILLISECOND;
    if (self->asked_at == 0)
        self->asked_at = now;
    fl_job *job;
    fl_status status;
    while ((status = fl_engine_take(self->engine, &job, error)) == FL_PENDING &&
           fl_now() < deadline)
        fl_engine_wait(self->engine, deadline);
    FL_TRY(status);
    deliver(self, job, out, error);
    fl_job_destroy(job);
    return FL_OK;
}
