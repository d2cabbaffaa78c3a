/* The engine makes batches ahead of the trainer. It can start from any step of any epoch, and goes
 * on into the next epoch. It knows rows, reads, executors and memory. It knows no format and no
 * step by name: those come to it through the plan, the sources' classes and the steps' traits.
 *
 * The engine keeps a queue of jobs, one for each batch, and admits their runs: the oldest batch
 * first, and a limited number at a time. An admitted run waits for its reads without holding a
 * thread, and then moves between the engine threads and the steps' own executors. The engine never
 * makes one of those threads wait for another. A failure completes a run just as success does.
 * Threads start when there is work for them, and spare ones end when they have been idle.
 *
 * Any thread may call any of these functions. */
#pragma once

#include "engine/job.h"
#include "engine/pacing.h"

typedef struct fl_engine fl_engine;

typedef struct fl_engine_settings {
    fl_job_settings job;
    fl_pacing pacing;
    const fl_allocator *allocator; /* Where the budget gets its memory. */
    bool stops_at_epoch_end;       /* It does not work ahead into the next epoch. */
    bool skips_loader_states;      /* The pass is too short to repay opening the steps' states. */
} fl_engine_settings;

FL_CHECKED fl_status fl_engine_create(const fl_engine_settings *settings, fl_engine **out,
                                      fl_error *error);
/* Ends the threads. If some work is stuck, this returns after half a second, and the threads end by
 * themselves once that work does. Afterwards the engine can only be waited on, described and
 * released. */
void fl_engine_close(fl_engine *engine);
fl_engine *fl_engine_retain(fl_engine *engine);
/* The engine must have been closed before its last release. */
void fl_engine_release(fl_engine *engine);

/* Drops all work, and starts again from this step. */
void fl_engine_seek(fl_engine *engine, fl_epoch *epoch, int64_t step);
/* Like fl_engine_seek, but the engine then makes only that step's batch. */
void fl_engine_seek_one(fl_engine *engine, fl_epoch *epoch, int64_t step);
/* Starts on any steps that have been appended since the engine ran out of them. */
void fl_engine_continue(fl_engine *engine);
/* Drops all work, and gives its memory back. */
void fl_engine_pause(fl_engine *engine);

/* Takes the next job, which the caller destroys. Returns FL_PENDING if it is unfinished. */
FL_CHECKED fl_status fl_engine_take(fl_engine *engine, fl_job **out, fl_error *error);
/* Implements fl_iterator_peek. */
FL_CHECKED fl_status fl_engine_peek(fl_engine *engine, int ahead, fl_batch **out, fl_error *error);
/* Returns when fl_engine_take may have something to report, or at the deadline. */
void fl_engine_wait(fl_engine *engine, int64_t deadline);

/* What can hold a batch up. */
typedef enum fl_cause {
    FL_CAUSE_STORAGE,
    FL_CAUSE_ENGINE_THREADS,
    FL_CAUSE_STEP_EXECUTOR,
    FL_CAUSE_MEMORY,
    FL_CAUSE_COUNT,
} fl_cause;

typedef struct fl_engine_report {
    /* The nanoseconds for which each cause has kept a caller waiting. */
    int64_t blame[FL_CAUSE_COUNT];
    int64_t memory, peak_memory;
    const char *busy_executor; /* The name of a step's executor that has work now, or NULL. */
} fl_engine_report;

fl_engine_report fl_engine_describe(fl_engine *engine);
/* Appends to a message what is holding the next batch up at this moment. */
void fl_engine_explain_wait(fl_engine *engine, fl_vector *text);
