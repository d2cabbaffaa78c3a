#include "engine/engine.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/numbers.h"
#include "engine/affinity.h"
#include "engine/fetcher.h"

#define CLOSING_PATIENCE (500 * FL_MILLISECOND)

/* Batches to hand over before trying looser pacing again. It doubles each time memory runs out. */
enum { FIRST_PROBATION = 4, LONGEST_PROBATION = 1024 };

typedef struct executor {
    fl_task_pool *pool;
    int64_t load; /* runs queued or running */
} executor;

struct fl_engine {
    fl_references references; /* the owner, waiters, and stuck work that closing left behind */
    fl_engine_settings settings;

    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t changed;
    fl_fetcher fetcher;

    fl_epoch *epoch; /* with `step`, the next job to start; NULL if there is none */
    int64_t step;
    int64_t prefetched; /* the first step of `epoch` whose blocks have not been looked at */
    int64_t jobs_started;
    fl_link queue;
    int64_t queued;
    int64_t draining; /* dropped jobs whose work has yet to stop; they still hold memory */

    fl_link admission; /* runs that wait their turn */
    int64_t admitted, bytes_admitted;
    fl_affinity affinity;

    fl_pacing pacing;
    int tightness;
    int64_t probation, probation_left;

    int64_t waiters, blamed_until;
    int64_t blame[FL_CAUSE_COUNT];

    bool orphaned;
    fl_task farewell;     /* ends an orphan */
    executor executors[]; /* the workers, then each callback's */
};

static executor *executor_at(fl_engine *engine, int index) { return &engine->executors[index + 1]; }

static int callback_count(const fl_engine *engine) {
    return fl_plan_callback_count(engine->settings.job.plan);
}

static bool reads(const fl_job_settings *job) {
    return job->plan->most_ranges > 0 && !job->row_store;
}

/* ---- Blame */

static int busy_callback(fl_engine *engine) {
    for (int i = 0; i < callback_count(engine); i++)
        if (executor_at(engine, i)->load > 0)
            return i;
    return FL_NONE;
}

static fl_cause present_cause(fl_engine *engine) {
    if (executor_at(engine, FL_WORKERS)->load >= engine->pacing.threads)
        return FL_CAUSE_DECODE;
    if (busy_callback(engine) != FL_NONE)
        return FL_CAUSE_CALLBACK;
    if (engine->tightness > 0)
        return FL_CAUSE_MEMORY;
    return engine->fetcher.in_flight > 0 ? FL_CAUSE_STORAGE : FL_CAUSE_DECODE;
}

/* Call it before anything that could change the cause. */
static void settle_blame(fl_engine *engine) {
    int64_t now = fl_now();
    if (engine->waiters > 0)
        engine->blame[present_cause(engine)] += now - engine->blamed_until;
    engine->blamed_until = now;
}

/* ---- Runs */

static void dispatch(fl_run *run) {
    settle_blame(run->job->engine);
    executor *target = executor_at(run->job->engine, run->executor);
    target->load++;
    fl_task_pool_submit(target->pool, &run->task);
}

static void admit(fl_engine *engine, fl_run *run) {
    fl_list_remove(&run->task.link);
    run->admitted = true;
    engine->admitted++;
    fl_affinity_start(&engine->affinity, run);
    fl_fetcher_request(&engine->fetcher, run);
    engine->bytes_admitted += run->bytes_admitted;
}

static bool is_paced(const fl_engine *engine) {
    return engine->admitted == 0 || (engine->admitted < engine->pacing.runs &&
                                     engine->bytes_admitted <= engine->pacing.read_ahead);
}

/* A run whose blocks do not fit lets others pass, since they may finish with the blocks that are
 * there. Only when nothing else can move does it push out blocks that are still wanted. */
static void admit_runs(fl_engine *engine) {
    fl_link *queue = &engine->admission;
    fl_run *passed = NULL;
    for (fl_link *link = queue->next; link != queue && is_paced(engine);) {
        fl_run *run = FL_CONTAINER(link, fl_run, task.link);
        link = link->next;
        if (!fl_affinity_is_turn(&engine->affinity, run, &engine->queue))
            continue;
        if (fl_fetcher_has_room(&engine->fetcher, run))
            admit(engine, run);
        else if (!passed)
            passed = run;
    }
    if (passed && engine->admitted == 0 && engine->fetcher.in_flight == 0 &&
        fl_jobs_have_begun(FL_CONTAINER(engine->queue.next, fl_job, link), passed->job))
        admit(engine, passed);
}

static void retire_run(fl_engine *engine, fl_run *run) {
    fl_job *job = run->job;
    fl_affinity_leave(&engine->affinity, run);
    if (run->admitted) {
        engine->admitted--;
        engine->bytes_admitted -= run->bytes_admitted;
    }
    fl_totals_add(&job->totals, &run->totals);
    if (--job->unfinished_runs == 0)
        fl_task_pool_submit(executor_at(engine, FL_WORKERS)->pool, &job->task);
}

static void execute_run(fl_task *task) {
    fl_run *run = FL_CONTAINER(task, fl_run, task);
    fl_engine *engine = run->job->engine;
    executor *here = executor_at(engine, run->executor);
    fl_fetcher_collect(run);
    bool goes_on = fl_run_advance(run);

    pthread_mutex_lock(&engine->lock);
    settle_blame(engine);
    here->load--;
    fl_fetcher_release(&engine->fetcher, run);
    fl_affinity_leave(&engine->affinity, run);
    if (goes_on)
        dispatch(run);
    else
        retire_run(engine, run);
    admit_runs(engine);
    pthread_mutex_unlock(&engine->lock);
}

/* ---- Jobs */

/* Runs that are next to each other in time are far apart in the batch. Otherwise several threads
 * would fault in each huge page of a new batch at once, and all but one for nothing. */
static void start_round(fl_engine *engine, fl_job *job) {
    job->unfinished_runs = job->run_count;
    int64_t stride = fl_divide_up(job->run_count, engine->pacing.threads);
    for (int64_t first = 0; first < stride; first++) {
        for (int64_t i = first; i < job->run_count; i += stride) {
            job->runs[i].task = (fl_task){.run = execute_run, .priority = job->number};
            fl_task_enqueue(&engine->admission, &job->runs[i].task);
            fl_affinity_join(&engine->affinity, &job->runs[i]);
        }
    }
}

/* Fetches the blocks of the next window while this one is used. A few rows of each step show them,
 * and a few steps for each batch keep the first from having to share the bandwidth with all. */
static void prefetch_blocks(fl_engine *engine) {
    enum { ROWS_IN_SAMPLE = 32, STEPS_AT_ONCE = 8 };
    const fl_plan *plan = engine->settings.job.plan;
    engine->prefetched = fl_max(engine->prefetched, engine->step);
    int64_t end = fl_min(engine->step + engine->pacing.look_ahead, fl_epoch_steps(engine->epoch));
    for (end = fl_min(end, engine->prefetched + STEPS_AT_ONCE); engine->prefetched < end;
         engine->prefetched++) {
        fl_pick picks[ROWS_IN_SAMPLE];
        int64_t priority = engine->jobs_started + engine->prefetched - engine->step;
        for (int64_t i = 0, count = fl_epoch_sample(engine->epoch, engine->prefetched,
                                                    ROWS_IN_SAMPLE, picks);
             i < count; i++) {
            fl_location at = fl_dataset_locate(plan->dataset, picks[i].id, INT64_MAX);
            if (!fl_fetcher_anticipate(&engine->fetcher, fl_plan_route(plan, at.leaf), at.row,
                                       priority))
                return;
        }
    }
}

static void advance_job(fl_task *task);

/* If so, the next epoch waits, or it would make the same rows again. */
static bool may_be_filling_cache(const fl_engine *engine) {
    if (!engine->settings.job.plan->has_cache)
        return false;
    for (fl_link *link = engine->queue.next; link != &engine->queue; link = link->next)
        if (!FL_CONTAINER(link, fl_job, link)->finished)
            return true;
    return false;
}

/* A tiny dataset would otherwise be read dozens of times over, perhaps for one pass. */
static bool is_an_epoch_ahead(const fl_engine *engine) {
    return engine->queued > 0 &&
           FL_CONTAINER(engine->queue.next, fl_job, link)->epoch != engine->epoch;
}

static fl_status start_jobs(fl_engine *engine, fl_error *error) {
    while (engine->epoch && engine->queued + engine->draining < engine->pacing.batches) {
        if (engine->step == fl_epoch_steps(engine->epoch)) {
            if (engine->settings.single_pass || may_be_filling_cache(engine) ||
                is_an_epoch_ahead(engine))
                return FL_OK;
            fl_epoch *next;
            FL_TRY(fl_epoch_following(engine->epoch, &next, error));
            fl_epoch_release(engine->epoch);
            engine->epoch = next;
            engine->step = engine->prefetched = 0;
        }
        fl_job *job = fl_job_create(&engine->settings.job, engine->epoch, engine->step);
        if (!job)
            return FL_OUT_OF_MEMORY(error);
        engine->step++;
        job->engine = engine;
        job->row_by_row = engine->tightness == FL_TIGHTEST;
        job->number = engine->jobs_started++;
        /* Ahead of every run, so that this batch's reads overlap the decoding of the one before. */
        job->task = (fl_task){.run = advance_job, .priority = -1};
        fl_list_append(&engine->queue, &job->link);
        engine->queued++;
        fl_task_pool_submit(executor_at(engine, FL_WORKERS)->pool, &job->task);
    }
    return FL_OK;
}

/* A failure here comes up again, and is reported, when there is nothing else left to take. */
static void try_to_start_jobs(fl_engine *engine) { start_jobs(engine, NULL); }

static void drop_job(fl_engine *engine, fl_job *job) {
    fl_list_remove(&job->link);
    engine->queued--;
    if (job->finished) {
        fl_job_destroy(job);
        return;
    }
    job->dropped = true;
    atomic_store(&job->halted, true);
    engine->draining++;
    /* Between rounds there are no unfinished runs, and the runs are not ours to look at. */
    for (int64_t i = 0; job->unfinished_runs > 0 && i < job->run_count; i++) {
        fl_run *run = &job->runs[i];
        if (run->admitted) {
            fl_fetcher_cancel(&engine->fetcher, run);
        } else {
            fl_list_remove(&run->task.link);
            retire_run(engine, run);
        }
    }
}

/* Drops the jobs after `kept`, which is a link in the queue, and goes on from the given step. */
static void restart(fl_engine *engine, const fl_link *kept, fl_epoch *epoch, int64_t step) {
    fl_epoch *before = engine->epoch;
    engine->epoch = epoch ? fl_epoch_retain(epoch) : NULL;
    engine->step = engine->prefetched = step;
    fl_epoch_release(before);
    while (engine->queue.previous != kept)
        drop_job(engine, FL_CONTAINER(engine->queue.previous, fl_job, link));
    fl_affinity_drop_carried(&engine->affinity);
    fl_fetcher_set_policy(&engine->fetcher, epoch ? engine->pacing.blocks : (fl_block_policy){0});
    fl_budget_set_idle_limit(engine->settings.job.budget, epoch ? engine->pacing.idle_memory : 0);
    pthread_cond_broadcast(&engine->changed);
}

static void set_tightness(fl_engine *engine, int level) {
    engine->tightness = level;
    engine->pacing = fl_pacing_tighten(&engine->settings.pacing, level);
    engine->probation_left = engine->probation;
    fl_fetcher_set_policy(&engine->fetcher, engine->pacing.blocks);
    fl_budget_set_idle_limit(engine->settings.job.budget, engine->pacing.idle_memory);
}

static void finish_job(fl_engine *engine, fl_job *job) {
    job->finished = true;
    if (job->dropped) {
        fl_job_destroy(job);
        engine->draining--;
    } else if (job->failure && job->failure->status == FL_ERROR_MEMORY && !job->row_by_row) {
        /* It may fit with less going on around it. Only a job that fails alone has failed. */
        engine->probation = fl_min(2 * engine->probation, LONGEST_PROBATION);
        set_tightness(engine, (int)fl_min(engine->tightness + 1, FL_TIGHTEST));
        restart(engine, job->link.previous, job->epoch, job->step);
    }
    try_to_start_jobs(engine);
    pthread_cond_broadcast(&engine->changed);
}

/* Once no work is left. */
static void shut_down(fl_engine *engine, int64_t deadline) {
    fl_indexes_destroy(engine->settings.job.indexes);
    fl_row_store_release(engine->settings.job.row_store);
    fl_row_store_release(engine->settings.job.filled);
    fl_task_pool_close(engine->fetcher.readers, deadline);
    for (int i = FL_WORKERS; i < callback_count(engine); i++)
        fl_task_pool_close(executor_at(engine, i)->pool, deadline);
}

static bool is_busy(const fl_engine *engine) {
    return engine->draining > 0 || engine->fetcher.in_flight > 0;
}

static void say_farewell(fl_task *task) {
    fl_engine *engine = FL_CONTAINER(task, fl_engine, farewell);
    /* Whoever sent this may still hold the lock. */
    pthread_mutex_lock(&engine->lock);
    pthread_mutex_unlock(&engine->lock);
    shut_down(engine, 0);
    fl_engine_release(engine);
}

/* Tells whoever is closing the engine, or does it for one who has left. */
static void notice_quiet(fl_engine *engine) {
    if (engine->epoch || is_busy(engine))
        return;
    pthread_cond_broadcast(&engine->changed);
    if (!engine->orphaned)
        return;
    engine->orphaned = false;
    engine->farewell = (fl_task){.run = say_farewell};
    fl_task_pool_submit(executor_at(engine, FL_WORKERS)->pool, &engine->farewell);
}

static void on_fetched(fl_fetcher *fetcher) {
    fl_engine *engine = FL_CONTAINER(fetcher, fl_engine, fetcher);
    admit_runs(engine);
    notice_quiet(engine);
}

static void advance_job(fl_task *task) {
    fl_job *job = FL_CONTAINER(task, fl_job, task);
    fl_engine *engine = job->engine;
    bool has_round = fl_job_next_round(job);

    pthread_mutex_lock(&engine->lock);
    job->has_begun = true;
    if (has_round && !job->dropped)
        start_round(engine, job);
    else
        finish_job(engine, job);
    admit_runs(engine);
    notice_quiet(engine);
    pthread_mutex_unlock(&engine->lock);
}

/* ---- The owner's side */

static fl_status start_pools(fl_engine *engine, fl_error *error) {
    fl_job_settings *job = &engine->settings.job;
    FL_TRY(
        fl_budget_create(engine->pacing.memory, engine->settings.allocator, &job->budget, error));
    /* More ranks may have come to share the memory since the rows were materialised. */
    if (job->row_store)
        FL_TRY(fl_budget_charge(
            job->budget, fl_min(fl_row_store_memory(job->row_store), engine->pacing.memory / 2),
            error));
    /* A look at a few rows is not worth reading where all the indexes lie. */
    if (!engine->settings.single_pass)
        job->indexes = fl_indexes_create(job->plan, job->budget, engine->pacing.memory / 8);
    fl_fetcher *fetcher = &engine->fetcher;
    fetcher->budget = job->budget;
    FL_TRY(fl_task_pool_create("feedline-work", (int)engine->pacing.threads, NULL,
                               &executor_at(engine, FL_WORKERS)->pool, error));
    fetcher->workers = executor_at(engine, FL_WORKERS)->pool;
    if (reads(job))
        FL_TRY(fl_task_pool_create("feedline-read", (int)engine->pacing.readers, NULL,
                                   &fetcher->readers, error));
    for (int i = 0; i < callback_count(engine); i++) {
        const fl_callback *callback = fl_plan_callback(job->plan, i);
        FL_TRY(fl_task_pool_create("feedline-call", callback->concurrency, callback->host_thread,
                                   &executor_at(engine, i)->pool, error));
    }
    return FL_OK;
}

fl_status fl_engine_create(const fl_engine_settings *settings, fl_engine **out, fl_error *error) {
    size_t executors = (size_t)fl_plan_callback_count(settings->job.plan) + 1;
    fl_engine *engine = calloc(1, sizeof *engine + executors * sizeof(executor));
    if (!engine)
        return FL_OUT_OF_MEMORY(error);
    engine->settings = *settings;
    fl_plan_retain(settings->job.plan);
    if (settings->job.output_allocator)
        fl_reference_add(&settings->job.output_allocator->references);
    fl_row_store_retain(settings->job.row_store);
    fl_row_store_retain(settings->job.filled);
    pthread_mutex_init(&engine->lock, NULL);
    fl_condition_init(&engine->changed);
    fl_list_init(&engine->queue);
    fl_list_init(&engine->admission);
    fl_list_init(&engine->affinity.runs);
    fl_fetcher_init(&engine->fetcher, &engine->lock);
    engine->fetcher.resume = dispatch;
    engine->fetcher.on_progress = on_fetched;
    engine->pacing = settings->pacing;
    engine->probation = FIRST_PROBATION;

    fl_status status = start_pools(engine, error);
    if (status != FL_OK) {
        shut_down(engine, fl_now() + CLOSING_PATIENCE);
        fl_engine_release(engine);
        return status;
    }
    *out = engine;
    return FL_OK;
}

void fl_engine_close(fl_engine *engine) {
    int64_t deadline = fl_now() + CLOSING_PATIENCE;
    pthread_mutex_lock(&engine->lock);
    restart(engine, &engine->queue, NULL, 0);
    while (is_busy(engine) && fl_condition_wait(&engine->changed, &engine->lock, deadline))
        continue;
    bool orphaned = engine->orphaned = is_busy(engine);
    if (orphaned)
        fl_reference_add(&engine->references);
    pthread_mutex_unlock(&engine->lock);
    if (!orphaned)
        shut_down(engine, fl_now() + CLOSING_PATIENCE);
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
    pthread_cond_destroy(&engine->changed);
    pthread_mutex_destroy(&engine->lock);
    free(engine);
}

void fl_engine_seek(fl_engine *engine, fl_epoch *epoch, int64_t step) {
    pthread_mutex_lock(&engine->lock);
    restart(engine, &engine->queue, epoch, step);
    try_to_start_jobs(engine);
    pthread_mutex_unlock(&engine->lock);
}

void fl_engine_pause(fl_engine *engine) { fl_engine_seek(engine, NULL, 0); }

static fl_job *finished_job(const fl_engine *engine) {
    fl_job *first = engine->queued > 0 ? FL_CONTAINER(engine->queue.next, fl_job, link) : NULL;
    return first && first->finished ? first : NULL;
}

fl_status fl_engine_take(fl_engine *engine, fl_job **out, fl_error *error) {
    pthread_mutex_lock(&engine->lock);
    fl_job *job = finished_job(engine);
    if (job) {
        fl_list_remove(&job->link);
        engine->queued--;
        if (job->batch)
            fl_batch_hand_over(job->batch);
        if (engine->tightness > 0 && --engine->probation_left <= 0)
            set_tightness(engine, engine->tightness - 1);
        *out = job;
    }
    fl_status status = start_jobs(engine, error);
    if (job && engine->epoch && reads(&engine->settings.job))
        prefetch_blocks(engine);
    if (job || status == FL_OK || engine->queued > 0)
        status = job ? FL_OK : FL_PENDING;
    pthread_mutex_unlock(&engine->lock);
    return status;
}

fl_status fl_engine_peek(fl_engine *engine, int ahead, fl_batch **out, fl_error *error) {
    pthread_mutex_lock(&engine->lock);
    fl_link *link = engine->queue.next;
    for (; ahead > 0 && link != &engine->queue; ahead--)
        link = link->next;
    const fl_job *job = link == &engine->queue ? NULL : FL_CONTAINER(link, fl_job, link);
    fl_status status = job && job->finished && job->batch
                           ? fl_batch_share_arrays(job->batch, out, error)
                           : FL_PENDING;
    pthread_mutex_unlock(&engine->lock);
    return status;
}

void fl_engine_wait(fl_engine *engine, int64_t deadline) {
    pthread_mutex_lock(&engine->lock);
    settle_blame(engine);
    engine->waiters++;
    while (!finished_job(engine) && engine->epoch && engine->queued + engine->draining > 0 &&
           fl_condition_wait(&engine->changed, &engine->lock, deadline))
        continue;
    settle_blame(engine);
    engine->waiters--;
    pthread_mutex_unlock(&engine->lock);
}

fl_engine_report fl_engine_describe(fl_engine *engine) {
    fl_budget *budget = engine->settings.job.budget;
    fl_engine_report report = {.memory = fl_budget_used(budget),
                               .peak_memory = fl_budget_peak(budget)};
    pthread_mutex_lock(&engine->lock);
    memcpy(report.blame, engine->blame, sizeof report.blame);
    pthread_mutex_unlock(&engine->lock);
    return report;
}

void fl_engine_explain_wait(fl_engine *engine, fl_vector *text) {
    pthread_mutex_lock(&engine->lock);
    fl_cause cause = present_cause(engine);
    if (cause == FL_CAUSE_STORAGE) {
        fl_vector_print(text, "it is waiting for storage to deliver ");
        fl_vector_add_printable(text, fl_fetcher_oldest_path(&engine->fetcher));
    } else if (cause == FL_CAUSE_CALLBACK) {
        fl_vector_print(text, "it is waiting for %s",
                        fl_plan_callback(engine->settings.job.plan, busy_callback(engine))->name);
    } else if (cause == FL_CAUSE_MEMORY) {
        fl_vector_print(text, "memory_limit lets only a few rows be decoded at a time");
    } else {
        fl_vector_print(text, "it is being decoded, with threads=%lld",
                        (long long)engine->pacing.threads);
    }
    pthread_mutex_unlock(&engine->lock);
}
