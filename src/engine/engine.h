/* Makes batches ahead of the trainer, from any step of any epoch and on across epochs.
 *
 * The engine keeps a queue of jobs and admits their runs, oldest batch first, a limited number at a
 * time. An admitted run is read, then moves between the workers and the callbacks' threads. Nothing
 * on those threads waits for anything else, and a failure is a completion like any other.
 *
 * Every function may be called from any thread. */
#pragma once

#include "engine/job.h"
#include "engine/pacing.h"

typedef struct fl_engine fl_engine;

typedef struct fl_engine_settings {
    fl_job_settings job; /* the engine supplies the budget */
    fl_pacing pacing;
    const fl_allocator *allocator;
    bool single_pass; /* false: go on into the next epoch */
} fl_engine_settings;

FL_CHECKED fl_status fl_engine_create(const fl_engine_settings *settings, fl_engine **out,
                                      fl_error *error);
/* Ends the threads. If some work is stuck, they end once it does. Waiting is all that is left. */
void fl_engine_close(fl_engine *engine);
fl_engine *fl_engine_retain(fl_engine *engine);
/* The last release must come after closing. */
void fl_engine_release(fl_engine *engine);

/* Drops all work, and starts from this step. */
void fl_engine_seek(fl_engine *engine, fl_epoch *epoch, int64_t step);
/* Drops all work, and gives its memory back. */
void fl_engine_pause(fl_engine *engine);

/* The next job, finished, for the caller to destroy; or FL_PENDING. */
FL_CHECKED fl_status fl_engine_take(fl_engine *engine, fl_job **out, fl_error *error);
/* As fl_iterator_peek. */
FL_CHECKED fl_status fl_engine_peek(fl_engine *engine, int ahead, fl_batch **out, fl_error *error);
/* Returns when taking may succeed, or at the deadline. */
void fl_engine_wait(fl_engine *engine, int64_t deadline);

/* What held things up while someone waited. */
typedef enum fl_cause {
    FL_CAUSE_STORAGE,
    FL_CAUSE_DECODE,
    FL_CAUSE_CALLBACK,
    FL_CAUSE_MEMORY,
    FL_CAUSE_COUNT,
} fl_cause;

typedef struct fl_engine_report {
    int64_t blame[FL_CAUSE_COUNT]; /* time */
    int64_t memory, peak_memory;
} fl_engine_report;

fl_engine_report fl_engine_describe(fl_engine *engine);
/* Appends what the engine is busy with at this moment. */
void fl_engine_explain_wait(fl_engine *engine, fl_vector *text);
