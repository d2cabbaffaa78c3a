/* A parallel loop over numbered pieces of work. Each call starts threads of its own and ends them
 * before it returns, so this suits opening a dataset and not making a batch.
 *
 * The calling thread only waits. Every 50 ms it reports progress to its cancel scope, and passes
 * any cancellation on to the threads. */
#pragma once

#include <stdatomic.h>

#include "base/error.h"

typedef struct fl_parallel {
    const char *doing;      /* a description of the work, for a progress bar */
    int64_t count, threads; /* the number of pieces, and the most threads to use */
    /* Does one piece. Several threads call this at once. */
    fl_status (*run)(void *context, int64_t index, fl_error *error);
    void *context;
    /* If `done` is not NULL, the progress bar shows `*done` out of `total` instead of counting
     * pieces. */
    const atomic_long *done;
    int64_t total;
} fl_parallel;

/* Runs every piece and waits for them all. After a failure no more pieces begin, and those that are
 * running are cancelled. If several pieces fail, the error with the lowest index is reported. */
FL_CHECKED fl_status fl_parallel_run(const fl_parallel *work, fl_error *error);

/* Work that other processes may be doing at the same time, such as indexing the same files. The
 * fields mean what they do in fl_parallel. */
typedef struct fl_shared_work {
    const char *doing;
    int64_t count, threads;
    /* Does one piece. If another process is doing the piece, `run` waits for that process when
     * `patient` is true, and otherwise returns FL_BUSY. */
    fl_status (*run)(void *context, int64_t index, bool patient, fl_error *error);
    void *context;
} fl_shared_work;

/* Runs the pieces that no other process is doing, and then runs the rest with `patient` set. */
FL_CHECKED fl_status fl_share_work(const fl_shared_work *work, fl_error *error);
