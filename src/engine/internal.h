/* The engine's state, which three files share. engine.c has the calls that the owner makes,
 * scheduler.c moves jobs and runs along, and blame.c finds out what the owner is waiting for. */
#pragma once

#include "engine/affinity.h"
#include "engine/engine.h"
#include "engine/reads/fetcher.h"

/* A pool of threads that execute runs. */
typedef struct fl_executor {
    fl_task_pool *pool;
    int64_t load; /* The runs that are queued on it or running. */
} fl_executor;

struct fl_engine {
    /* One reference is the owner's. Each waiting thread has another, and so does any stuck work
     * that closing left behind. */
    fl_references references;
    fl_engine_settings settings;
    bool reads; /* Its jobs read from storage. */

    fl_lock lock;           /* It guards the rest. No source or step runs while it is held. */
    pthread_cond_t changed; /* It is signalled when there is a job to take, or no job at all. */
    fl_fetcher fetcher;

    fl_epoch *epoch; /* With `step`, this names the next job to start. It is NULL while paused. */
    int64_t step;
    /* No later step is started. It is INT64_MAX, except after fl_engine_seek_one. */
    int64_t last_step;
    int64_t prefetched; /* The first step of `epoch` whose blocks have not been fetched ahead. */
    int64_t jobs_started;
    fl_link queue; /* The jobs that have not been taken, oldest first. */
    int64_t queued;
    int64_t draining; /* Dropped jobs whose work has yet to stop. They still hold memory. */

    fl_link admission; /* The runs that wait to be admitted, oldest batch first. */
    int64_t admitted, bytes_admitted;
    fl_affinity affinity;
    /* Its one thread times the rests of jobs that wait for other jobs' rows. It has a pool only
     * if the maker is fl_claiming_maker. */
    fl_executor resting;

    fl_pacing pacing; /* The settings' pacing, tightened by `tightness` levels. */
    int tightness;
    /* The batches to hand over before the pacing is loosened by a level, and how many remain. */
    int64_t probation, probation_left;

    int64_t handed_over;   /* The value of fl_budget_handed_over when the last job was taken. */
    int64_t largest_batch; /* The bytes of the largest recent batch. It shrinks with each batch. */

    int64_t waiters;      /* The threads in fl_engine_wait. */
    int64_t blamed_until; /* The time up to which `blame` has been counted. */
    int64_t blame[FL_CAUSE_COUNT];

    bool orphaned;           /* It was closed while some work was stuck. */
    fl_task shutdown;        /* The task that shuts an orphan down, once that work has ended. */
    fl_executor executors[]; /* The engine threads, and then the plan's executors. */
};

/* `index` is as in an fl_operation, so FL_ENGINE_THREADS is allowed. */
static inline fl_executor *fl_engine_executor(fl_engine *engine, int index) {
    return &engine->executors[index - FL_ENGINE_THREADS];
}

static inline fl_job *fl_engine_oldest_job(const fl_engine *engine) {
    return FL_CONTAINER(engine->queue.next, fl_job, link);
}

static inline bool fl_engine_has_job_to_take(const fl_engine *engine) {
    return engine->queued > 0 && fl_job_is_finished(fl_engine_oldest_job(engine));
}

/* Returns true if fl_engine_wait should go on waiting. */
static inline bool fl_engine_is_worth_waiting_for(const fl_engine *engine) {
    return !fl_engine_has_job_to_take(engine) && engine->epoch &&
           engine->queued + engine->draining > 0;
}

static inline bool fl_engine_is_busy(const fl_engine *engine) {
    return engine->draining > 0 || engine->fetcher.in_flight > 0;
}

/* Ends the threads and frees what only they use. No work may be left, and the lock must be free. */
void fl_engine_shut_down(fl_engine *engine, int64_t deadline);

/* Sets up the scheduler's part of a zeroed engine that has its settings. */
void fl_scheduler_init(fl_engine *engine);

/* ---- The rest need the lock. */

/* Starts as many jobs as the pacing allows. */
fl_status fl_scheduler_start_jobs(fl_engine *engine, fl_error *error);
/* Drops every job, and goes on from this step. With a NULL epoch, the engine pauses. */
void fl_scheduler_restart(fl_engine *engine, fl_epoch *epoch, int64_t step);
/* Takes the oldest job, which must be finished, out of the queue. */
fl_job *fl_scheduler_take_job(fl_engine *engine);
/* Fetches some of the blocks that the next shuffle window will need. */
void fl_scheduler_prefetch_blocks(fl_engine *engine);

/* Charges the time since the last call to the present cause, if a thread is waiting. Call it before
 * anything that could change the cause. */
void fl_settle_blame(fl_engine *engine);
