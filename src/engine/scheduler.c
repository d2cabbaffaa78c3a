/* Moves jobs and their runs from one stage to the next.
 *
 * The scheduler has no thread of its own. Whichever thread finishes a piece of work takes the lock
 * and starts whatever can now start. The tasks that it submits reach their pools once it has
 * released the lock. The four tasks here (execute_run, advance_job, rest and shut_down_orphan)
 * begin without the lock. Every other function needs it, apart from work_on. */
#include "base/numbers.h"
#include "base/threads/cancel_scope.h"
#include "engine/internal.h"
#include "engine/reads/own_reads.h"

/* The probation is the number of batches that must succeed before a tightened pacing is loosened.
 * It doubles each time that memory runs out. */
enum { FIRST_PROBATION = 4, LONGEST_PROBATION = 1024 };

static void submit_to_engine_threads(fl_engine *engine, fl_task *task) {
    fl_task_pool_submit(fl_engine_executor(engine, FL_ENGINE_THREADS)->pool, task);
}

/* Returns the executor that runs the job's own task in its present phase, or NULL if the engine
 * threads do. They must never wait for a worker or for a user's function. */
static fl_executor *executor_of(fl_engine *engine, const fl_job *job) {
    if (job->phase == FL_JOB_COLLATED)
        return fl_engine_executor(engine, job->settings->plan->last_executor);
    bool may_wait = job->settings->maker->delegates && !job->is_collating;
    return may_wait ? fl_engine_executor(engine, 0) : NULL;
}

/* Has the job's next round planned, or its collate_fn called. */
static void submit_job(fl_engine *engine, fl_job *job) {
    fl_executor *executor = executor_of(engine, job);
    if (!executor) {
        /* It goes ahead of every run, so this batch's reads overlap the last one's decoding. */
        job->task.priority = -1;
        submit_to_engine_threads(engine, &job->task);
        return;
    }
    fl_settle_blame(engine);
    executor->load++;
    job->task.priority = job->number;
    fl_task_pool_submit(executor->pool, &job->task);
}

/* ---- Runs */

static void execute_run(fl_task *task);

static void dispatch(fl_run *run) {
    fl_engine *engine = run->job->engine;
    FL_ASSERT(run->admitted && run->reads_pending == 0);
    fl_settle_blame(engine);
    fl_executor *target = fl_engine_executor(engine, run->executor);
    target->load++;
    run->task.run = execute_run;
    fl_task_pool_submit(target->pool, &run->task);
}

static void admit(fl_engine *engine, fl_run *run) {
    FL_ASSERT(!run->admitted && run->job->phase == FL_JOB_IN_ROUND);
    fl_list_remove(&run->task.link);
    run->admitted = true;
    engine->admitted++;
    fl_affinity_start(&engine->affinity, run);
    fl_fetcher_request(&engine->fetcher, run);
    engine->bytes_admitted += run->own_bytes;
}

static bool may_admit_more(const fl_engine *engine) {
    return engine->admitted == 0 || (engine->admitted < engine->pacing.runs &&
                                     engine->bytes_admitted <= engine->pacing.read_ahead);
}

/* A run whose blocks do not fit lets later runs pass, since they may finish with the blocks that
 * are in memory. It pushes out blocks that are still wanted only when nothing else can move. */
static void admit_runs(fl_engine *engine) {
    FL_ASSERT(fl_lock_is_held(&engine->lock));
    fl_link *queue = &engine->admission;
    fl_run *passed = NULL;
    for (fl_link *link = queue->next; link != queue && may_admit_more(engine);) {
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
        fl_jobs_have_begun(fl_engine_oldest_job(engine), passed->job))
        admit(engine, passed);
}

/* After a job's last run has retired, the job belongs to its own task. */
static void retire_run(fl_engine *engine, fl_run *run) {
    fl_job *job = run->job;
    FL_ASSERT(fl_lock_is_held(&engine->lock) && job->phase == FL_JOB_IN_ROUND);
    fl_affinity_leave(&engine->affinity, run);
    if (run->admitted) {
        engine->admitted--;
        engine->bytes_admitted -= run->own_bytes;
    }
    fl_run_report(run);
    if (--job->unfinished_runs > 0)
        return;
    job->phase = FL_JOB_BETWEEN_ROUNDS;
    submit_job(engine, job);
}

/* Does the run's work, without the lock. Returns true if the run goes on to another executor. */
static bool work_on(fl_run *run) {
    fl_stash stash;
    if (run->is_bundle)
        fl_budget_resume_stash(run->job->settings->budget, run->job->stash_bytes, &stash);
    fl_fetcher_collect(run);
    bool goes_on = fl_run_advance(run);
    fl_own_reads_release(run);
    if (run->is_bundle)
        fl_budget_park_stash(&stash);
    return goes_on;
}

static void execute_run(fl_task *task) {
    fl_run *run = FL_CONTAINER(task, fl_run, task);
    fl_engine *engine = run->job->engine;
    FL_ASSERT(!fl_lock_is_held(&engine->lock) && run->job->phase == FL_JOB_IN_ROUND);
    fl_executor *here = fl_engine_executor(engine, run->executor);
    bool goes_on = work_on(run);

    fl_lock_acquire(&engine->lock);
    fl_settle_blame(engine);
    here->load--;
    fl_fetcher_release(&engine->fetcher, run);
    fl_affinity_leave(&engine->affinity, run);
    if (goes_on)
        dispatch(run);
    else
        retire_run(engine, run);
    admit_runs(engine);
    fl_lock_release(&engine->lock);
}

/* ---- Starting jobs */

/* Runs that execute at the same time are chosen from far apart in the batch. Otherwise several
 * threads would fault in each huge page of a new batch at once, and all but one for nothing. */
static void start_round(fl_engine *engine, fl_job *job) {
    job->phase = FL_JOB_IN_ROUND;
    job->unfinished_runs = job->run_count;
    int64_t stride = fl_divide_up(job->run_count, engine->pacing.threads);
    for (int64_t first = 0; first < stride; first++) {
        for (int64_t i = first; i < job->run_count; i += stride) {
            job->runs[i].task = (fl_task){.priority = job->number};
            fl_task_enqueue(&engine->admission, &job->runs[i].task);
            fl_affinity_join(&engine->affinity, &job->runs[i]);
            /* A batch that has all its rows must not wait for the reads of later batches. */
            if (job->is_collating)
                admit(engine, &job->runs[i]);
        }
    }
}

/* A few rows of each step are enough to show its blocks. Only a few steps are looked at in one
 * call, so that the first batch does not have to share the bandwidth with a whole window. */
void fl_scheduler_prefetch_blocks(fl_engine *engine) {
    enum { ROWS_IN_SAMPLE = 32, STEPS_AT_ONCE = 8 };
    const fl_plan *plan = engine->settings.job.plan;
    engine->prefetched = fl_max(engine->prefetched, engine->step);
    int64_t end = fl_min(engine->step + engine->pacing.look_ahead, fl_epoch_steps(engine->epoch));
    end = fl_min(end, engine->prefetched + STEPS_AT_ONCE);
    for (; engine->prefetched < end; engine->prefetched++) {
        fl_pick picks[ROWS_IN_SAMPLE];
        int64_t count = fl_epoch_sample(engine->epoch, engine->prefetched, ROWS_IN_SAMPLE, picks);
        int64_t priority = engine->jobs_started + engine->prefetched - engine->step;
        for (int64_t i = 0; i < count; i++) {
            fl_location at = fl_dataset_locate(plan->dataset, picks[i].id, INT64_MAX);
            if (!fl_fetcher_anticipate(&engine->fetcher, fl_plan_route(plan, at.leaf), at.row,
                                       priority))
                return;
        }
    }
}

static bool has_unfinished_jobs(const fl_engine *engine) {
    for (fl_link *link = engine->queue.next; link != &engine->queue; link = link->next)
        if (!fl_job_is_finished(FL_CONTAINER(link, fl_job, link)))
            return true;
    return false;
}

static bool may_begin_next_epoch(const fl_engine *engine) {
    if (engine->settings.stops_at_epoch_end)
        return false;
    /* Rows that are about to be kept would otherwise be made a second time. */
    if (engine->settings.job.plan->keeps_rows && has_unfinished_jobs(engine))
        return false;
    /* Working more than one epoch ahead would read a tiny dataset dozens of times over. */
    return engine->queued == 0 ||
           fl_epoch_number(fl_engine_oldest_job(engine)->epoch) == fl_epoch_number(engine->epoch);
}

static void pace_job(const fl_engine *engine, fl_job *job) {
    job->row_by_row = engine->tightness >= FL_ROW_BY_ROW;
    job->may_overflow = job->has_overflowed = engine->tightness == FL_TIGHTEST;
    job->stash_bytes = engine->pacing.stash_bytes;
    job->bundle_limits = engine->pacing.bundle;
    /* A bundle needs the blocks of all its rows at once. If blocks are short of room, single rows
     * make better use of those that are in memory. */
    if (engine->fetcher.has_lacked_room)
        job->bundle_limits.rows = 1;
}

static void advance_job(fl_task *task);

fl_status fl_scheduler_start_jobs(fl_engine *engine, fl_error *error) {
    FL_ASSERT(fl_lock_is_held(&engine->lock));
    while (engine->epoch && engine->step <= engine->last_step &&
           engine->queued + engine->draining < engine->pacing.batches) {
        if (engine->step == fl_epoch_steps(engine->epoch)) {
            if (!may_begin_next_epoch(engine))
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
        pace_job(engine, job);
        job->number = engine->jobs_started++;
        job->task = (fl_task){.run = advance_job};
        fl_list_append(&engine->queue, &job->link);
        engine->queued++;
        submit_job(engine, job);
    }
    return FL_OK;
}

/* ---- Ending jobs */

static void drop_job(fl_engine *engine, fl_job *job) {
    fl_list_remove(&job->link);
    engine->queued--;
    if (fl_job_is_finished(job)) {
        fl_job_destroy(job);
        return;
    }
    job->dropped = true;
    atomic_store(&job->halted, true);
    engine->draining++;
    /* Retiring the last run ends the round, and the runs then belong to the job's task. */
    for (int64_t i = 0; job->phase == FL_JOB_IN_ROUND && i < job->run_count; i++) {
        fl_run *run = &job->runs[i];
        if (run->admitted) {
            fl_fetcher_cancel(&engine->fetcher, run);
        } else {
            fl_list_remove(&run->task.link);
            retire_run(engine, run);
        }
    }
}

/* Drops the jobs that come after `kept` in the queue, and goes on from the given step. */
static void restart_after(fl_engine *engine, const fl_link *kept, fl_epoch *epoch, int64_t step) {
    FL_ASSERT(fl_lock_is_held(&engine->lock));
    fl_epoch *before = engine->epoch;
    engine->epoch = epoch ? fl_epoch_retain(epoch) : NULL;
    engine->step = engine->prefetched = step;
    fl_epoch_release(before);
    while (engine->queue.previous != kept)
        drop_job(engine, FL_CONTAINER(engine->queue.previous, fl_job, link));
    fl_affinity_drop_waiting(&engine->affinity);
    fl_fetcher_set_policy(&engine->fetcher, epoch ? engine->pacing.blocks : (fl_block_policy){0});
    fl_budget_set_idle_limit(engine->settings.job.budget, epoch ? engine->pacing.idle_memory : 0);
    pthread_cond_broadcast(&engine->changed);
}

void fl_scheduler_restart(fl_engine *engine, fl_epoch *epoch, int64_t step) {
    restart_after(engine, &engine->queue, epoch, step);
}

static void set_tightness(fl_engine *engine, int level) {
    engine->tightness = level;
    engine->pacing = fl_pacing_tighten(&engine->settings.pacing, level);
    engine->probation_left = engine->probation;
    fl_fetcher_set_policy(&engine->fetcher, engine->pacing.blocks);
    fl_budget_set_idle_limit(engine->settings.job.budget, engine->pacing.idle_memory);
    fl_budget_use_overflow(engine->settings.job.budget,
                           level == FL_TIGHTEST ? engine->pacing.largest_in_overflow : 0);
}

/* The pacing cannot foresee how large batches of uneven rows are. Their buffers would be too large
 * to keep for reuse, and every page of every batch would be faulted in anew. */
static void follow_batch_size(fl_engine *engine) {
    fl_budget *budget = engine->settings.job.budget;
    int64_t handed_over = fl_budget_handed_over(budget);
    engine->largest_batch = fl_max(handed_over - engine->handed_over,
                                   engine->largest_batch - engine->largest_batch / 32);
    engine->handed_over = handed_over;
    if (engine->tightness == 0 && engine->epoch)
        fl_budget_set_idle_limit(budget,
                                 fl_pacing_idle_memory(&engine->pacing, engine->largest_batch));
}

/* Each row may have a buffer of its own. A stash lets all of them be refunded together. */
static void hand_over(fl_job *job) {
    fl_stash stash;
    fl_budget_open_stash(job->settings->budget, INT64_MAX, &stash);
    fl_batch_hand_over(job->batch);
    fl_budget_close_stash(&stash);
}

fl_job *fl_scheduler_take_job(fl_engine *engine) {
    fl_job *job = fl_engine_oldest_job(engine);
    FL_ASSERT(fl_lock_is_held(&engine->lock) && fl_job_is_finished(job));
    fl_list_remove(&job->link);
    engine->queued--;
    fl_totals_add(&job->totals, &job->fetch_totals);
    if (job->phase == FL_JOB_DONE)
        hand_over(job);
    follow_batch_size(engine);
    if (engine->tightness > 0 && --engine->probation_left <= 0)
        set_tightness(engine, engine->tightness - 1);
    return job;
}

static void finish_job(fl_engine *engine, fl_job *job, fl_job_phase phase) {
    job->phase = phase;
    if (job->dropped) {
        fl_job_destroy(job);
        engine->draining--;
    } else if (phase == FL_JOB_FAILED && job->failure->status == FL_ERROR_MEMORY &&
               !job->may_overflow) {
        /* The job may fit with less going on around it, so retry it with tighter pacing. */
        engine->probation = fl_min(2 * engine->probation, LONGEST_PROBATION);
        set_tightness(engine, (int)fl_min(engine->tightness + 1, FL_TIGHTEST));
        restart_after(engine, job->link.previous, job->epoch, job->step);
    }
    /* A failure here happens again, and is reported, once the queue has nothing left to take. */
    fl_scheduler_start_jobs(engine, NULL);
}

/* ---- Jobs that wait for other jobs' rows. Nothing signals across machines, so they poll. */

/* Sleeps until the time that the task's priority gives, and then has the job try again. */
static void rest(fl_task *task) {
    fl_job *job = FL_CONTAINER(task, fl_job, task);
    fl_engine *engine = job->engine;
    if (fl_sleep(task->priority - fl_now(), NULL) != FL_OK)
        atomic_store(&job->halted, true);
    fl_lock_acquire(&engine->lock);
    fl_settle_blame(engine);
    engine->resting.load--;
    job->task = (fl_task){.run = advance_job};
    submit_job(engine, job);
    fl_lock_release(&engine->lock);
}

/* Makes the job pause before it looks for its rows again. The pause is a small part of the time
 * that the job has already waited. */
static void start_rest(fl_engine *engine, fl_job *job) {
    int64_t now = fl_now(), waited = now - job->claiming.progressed_at;
    int64_t end = now + fl_clamp(waited / 16, FL_MILLISECOND, 20 * FL_MILLISECOND);
    job->phase = FL_JOB_BETWEEN_ROUNDS;
    job->task = (fl_task){.run = rest, .priority = end};
    fl_settle_blame(engine);
    engine->resting.load++;
    fl_task_pool_submit(engine->resting.pool, &job->task);
}

/* ---- Closing */

static void shut_down_orphan(fl_task *task) {
    fl_engine *engine = FL_CONTAINER(task, fl_engine, shutdown);
    /* The thread that submitted this task may still hold the lock. */
    fl_lock_acquire(&engine->lock);
    fl_lock_release(&engine->lock);
    fl_engine_shut_down(engine, 0);
    fl_engine_release(engine);
}

/* If the last work of a paused engine has ended, this wakes the thread that is closing the engine.
 * If that thread has given up waiting, this has the engine shut itself down. */
static void notice_quiet(fl_engine *engine) {
    if (engine->epoch || fl_engine_is_busy(engine))
        return;
    pthread_cond_broadcast(&engine->changed);
    if (!engine->orphaned)
        return;
    engine->orphaned = false;
    engine->shutdown = (fl_task){.run = shut_down_orphan};
    submit_to_engine_threads(engine, &engine->shutdown);
}

/* ---- Events */

static void on_fetched(fl_fetcher *fetcher) {
    fl_engine *engine = FL_CONTAINER(fetcher, fl_engine, fetcher);
    admit_runs(engine);
    notice_quiet(engine);
}

static fl_job *find_job(fl_fetcher *fetcher, int64_t number) {
    fl_engine *engine = FL_CONTAINER(fetcher, fl_engine, fetcher);
    for (fl_link *link = engine->queue.next; link != &engine->queue; link = link->next)
        if (FL_CONTAINER(link, fl_job, link)->number == number)
            return FL_CONTAINER(link, fl_job, link);
    return NULL;
}

/* A thread that is woken may take the waker's core, so the waker must not be holding the lock. */
static void release_lock_and_wake_waiters(fl_engine *engine) {
    bool wakes = engine->waiters > 0 && !fl_engine_is_worth_waiting_for(engine);
    if (wakes)
        fl_engine_retain(engine);
    fl_lock_release(&engine->lock);
    if (!wakes)
        return;
    pthread_cond_broadcast(&engine->changed);
    fl_engine_release(engine);
}

static void advance_job(fl_task *task) {
    fl_job *job = FL_CONTAINER(task, fl_job, task);
    fl_engine *engine = job->engine;
    FL_ASSERT(!fl_lock_is_held(&engine->lock));
    fl_executor *here = executor_of(engine, job);
    fl_job_phase next = fl_job_advance(job);

    fl_lock_acquire(&engine->lock);
    if (here) {
        fl_settle_blame(engine);
        here->load--;
    }
    if (next == FL_JOB_DONE || next == FL_JOB_FAILED) {
        finish_job(engine, job, next);
    } else if (job->dropped) {
        finish_job(engine, job, FL_JOB_FAILED);
    } else if (next == FL_JOB_BETWEEN_ROUNDS) {
        start_rest(engine, job);
    } else if (next == FL_JOB_COLLATED) {
        job->phase = next;
        submit_job(engine, job);
    } else {
        start_round(engine, job);
    }
    admit_runs(engine);
    notice_quiet(engine);
    release_lock_and_wake_waiters(engine);
}

void fl_scheduler_init(fl_engine *engine) {
    fl_list_init(&engine->queue);
    fl_list_init(&engine->admission);
    fl_list_init(&engine->affinity.runs);
    fl_fetcher_init(&engine->fetcher, &engine->lock);
    engine->fetcher.resume = dispatch;
    engine->fetcher.on_progress = on_fetched;
    engine->fetcher.find_job = find_job;
    engine->pacing = engine->settings.pacing;
    engine->probation = FIRST_PROBATION;
}
