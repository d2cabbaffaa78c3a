/* The engine as its owner sees it: starting and ending it, and taking its batches. */
#include <stdlib.h>

#include "base/numbers.h"
#include "engine/internal.h"
#include "engine/kept/row_claims.h"

#define CLOSING_PATIENCE (500 * FL_MILLISECOND)
/* A spare thread ends after this long without work. Starting another takes microseconds. */
#define IDLE_TIME_OF_THREADS FL_SECOND

static fl_status set_up_memory(fl_engine *engine, fl_error *error) {
    fl_job_settings *job = &engine->settings.job;
    int64_t memory = engine->pacing.memory;
    FL_TRY(fl_budget_create(memory, engine->settings.allocator, &job->budget, error));
    FL_TRY(fl_budget_add_overflow(job->budget, engine->pacing.overflow_memory, error));
    engine->fetcher.budget = job->budget;
    job->row_times = calloc((size_t)fl_plan_route_count(job->plan), sizeof *job->row_times);
    if (!job->row_times)
        return FL_OUT_OF_MEMORY(error);
    /* More ranks may have come to share the machine since the maker took its memory, so the charge
     * is capped to leave room for batches. */
    FL_TRY(fl_budget_charge(job->budget, fl_min(job->maker->memory, memory / 2), error));
    if (!engine->settings.skips_loader_states)
        job->loader_states = fl_loader_states_open(job->plan, job->budget, memory / 8);
    if (job->maker == &fl_route_maker && job->plan->keeps_rows && job->loader_states)
        job->maker = &fl_claiming_maker;
    return FL_OK;
}

/* The threads of the steps' executors never end early, since a user's function may keep things in
 * thread-local variables. */
static fl_status create_shrinking_pool(const char *name, int64_t threads, fl_task_pool **out,
                                       fl_error *error) {
    FL_TRY(fl_task_pool_create(name, (int)threads, NULL, out, error));
    fl_task_pool_set_idle_time(*out, IDLE_TIME_OF_THREADS);
    return FL_OK;
}

static fl_status start_threads(fl_engine *engine, fl_error *error) {
    const fl_plan *plan = engine->settings.job.plan;
    if (plan->workers && plan->workers->class->prepare)
        plan->workers->class->prepare(plan->workers);
    fl_executor *own = fl_engine_executor(engine, FL_ENGINE_THREADS);
    FL_TRY(create_shrinking_pool("feedline-work", engine->pacing.threads, &own->pool, error));
    engine->fetcher.expanders = own->pool;
    if (engine->reads)
        FL_TRY(create_shrinking_pool("feedline-read", engine->pacing.readers,
                                     &engine->fetcher.readers, error));
    if (engine->settings.job.maker == &fl_claiming_maker)
        FL_TRY(fl_task_pool_create("feedline-rest", 1, NULL, &engine->resting.pool, error));
    for (int i = 0; i < fl_plan_executor_count(plan); i++) {
        const fl_step_executor *wanted = fl_plan_executor(plan, i);
        FL_TRY(fl_task_pool_create("feedline-call", wanted->threads, wanted->host,
                                   &fl_engine_executor(engine, i)->pool, error));
    }
    return FL_OK;
}

fl_status fl_engine_create(const fl_engine_settings *settings, fl_engine **out, fl_error *error) {
    const fl_job_settings *job = &settings->job;
    size_t executors = (size_t)fl_plan_executor_count(job->plan) + 1;
    fl_engine *engine = calloc(1, sizeof *engine + executors * sizeof(fl_executor));
    if (!engine)
        return FL_OUT_OF_MEMORY(error);
    engine->settings = *settings;
    engine->reads = job->maker->follows_routes && job->plan->most_ranges > 0;
    fl_plan_retain(job->plan);
    fl_reference_add(&job->layout->references);
    fl_batch_maker_retain(job->maker);
    if (job->output_allocator)
        fl_reference_add(&job->output_allocator->references);
    fl_lock_init_brief(&engine->lock);
    fl_condition_init(&engine->changed);
    fl_scheduler_init(engine);

    fl_status status = set_up_memory(engine, error);
    if (status == FL_OK)
        status = start_threads(engine, error);
    if (status != FL_OK) {
        fl_engine_shut_down(engine, fl_now() + CLOSING_PATIENCE);
        fl_engine_release(engine);
        return status;
    }
    *out = engine;
    return FL_OK;
}

void fl_engine_shut_down(fl_engine *engine, int64_t deadline) {
    FL_ASSERT(!fl_lock_is_held(&engine->lock) && engine->queued == 0 && !fl_engine_is_busy(engine));
    fl_loader_states_close(engine->settings.job.loader_states);
    fl_batch_maker_release(engine->settings.job.maker);
    fl_task_pool_close(engine->fetcher.readers, deadline);
    fl_task_pool_close(engine->resting.pool, deadline);
    for (int i = FL_ENGINE_THREADS; i < fl_plan_executor_count(engine->settings.job.plan); i++)
        fl_task_pool_close(fl_engine_executor(engine, i)->pool, deadline);
}

void fl_engine_close(fl_engine *engine) {
    int64_t deadline = fl_now() + CLOSING_PATIENCE;
    fl_lock_acquire(&engine->lock);
    fl_scheduler_restart(engine, NULL, 0);
    while (fl_engine_is_busy(engine) && fl_lock_wait(&engine->lock, &engine->changed, deadline))
        continue;
    bool orphaned = engine->orphaned = fl_engine_is_busy(engine);
    if (orphaned)
        fl_reference_add(&engine->references);
    fl_lock_release(&engine->lock);
    if (!orphaned)
        fl_engine_shut_down(engine, fl_now() + CLOSING_PATIENCE);
}

fl_engine *fl_engine_retain(fl_engine *engine) {
    fl_reference_add(&engine->references);
    return engine;
}

void fl_engine_release(fl_engine *engine) {
    if (!engine || !fl_reference_drop(&engine->references))
        return;
    fl_budget_release(engine->settings.job.budget);
    fl_output_allocator_release(engine->settings.job.output_allocator);
    fl_plan_release(engine->settings.job.plan);
    fl_batch_layout_release(engine->settings.job.layout);
    free((void *)engine->settings.job.row_times);
    fl_fetcher_free(&engine->fetcher);
    pthread_cond_destroy(&engine->changed);
    fl_lock_destroy(&engine->lock);
    free(engine);
}

static void seek(fl_engine *engine, fl_epoch *epoch, int64_t step, int64_t last_step) {
    fl_lock_acquire(&engine->lock);
    engine->last_step = last_step;
    fl_scheduler_restart(engine, epoch, step);
    /* fl_engine_take tries again, and reports any failure. */
    fl_scheduler_start_jobs(engine, NULL);
    fl_lock_release(&engine->lock);
}

void fl_engine_seek(fl_engine *engine, fl_epoch *epoch, int64_t step) {
    seek(engine, epoch, step, INT64_MAX);
}

void fl_engine_seek_one(fl_engine *engine, fl_epoch *epoch, int64_t step) {
    seek(engine, epoch, step, step);
}

void fl_engine_continue(fl_engine *engine) {
    fl_lock_acquire(&engine->lock);
    fl_scheduler_start_jobs(engine, NULL);
    fl_lock_release(&engine->lock);
}

void fl_engine_pause(fl_engine *engine) { fl_engine_seek(engine, NULL, 0); }

fl_status fl_engine_take(fl_engine *engine, fl_job **out, fl_error *error) {
    fl_lock_acquire(&engine->lock);
    bool has_job = fl_engine_has_job_to_take(engine);
    if (has_job)
        *out = fl_scheduler_take_job(engine);
    fl_status status = fl_scheduler_start_jobs(engine, error);
    if (has_job && engine->epoch && engine->reads && engine->step <= engine->last_step)
        fl_scheduler_prefetch_blocks(engine);
    /* Failing to start a job matters only when there is no other job to take or to wait for. */
    if (has_job)
        status = FL_OK;
    else if (status == FL_OK || engine->queued > 0)
        status = FL_PENDING;
    fl_lock_release(&engine->lock);
    return status;
}

fl_status fl_engine_peek(fl_engine *engine, int ahead, fl_batch **out, fl_error *error) {
    fl_lock_acquire(&engine->lock);
    fl_link *link = engine->queue.next;
    for (; ahead > 0 && link != &engine->queue; ahead--)
        link = link->next;
    const fl_job *job = link == &engine->queue ? NULL : FL_CONTAINER(link, fl_job, link);
    fl_status status = job && job->phase == FL_JOB_DONE
                           ? fl_batch_share_arrays(job->batch, out, error)
                           : FL_PENDING;
    fl_lock_release(&engine->lock);
    return status;
}

void fl_engine_wait(fl_engine *engine, int64_t deadline) {
    fl_lock_acquire(&engine->lock);
    fl_settle_blame(engine);
    engine->waiters++;
    while (fl_engine_is_worth_waiting_for(engine) &&
           fl_lock_wait(&engine->lock, &engine->changed, deadline))
        continue;
    fl_settle_blame(engine);
    engine->waiters--;
    fl_lock_release(&engine->lock);
}
