/* Numbered pieces of work on several threads, while the caller's watch is kept informed. */
#pragma once

#include <stdatomic.h>

#include "base/error.h"

typedef struct fl_parallel {
    const char *doing; /* for a progress bar */
    int64_t count, threads;
    fl_status (*run)(void *context, int64_t index, fl_error *error);
    void *context;
    /* Optional. What the progress bar counts, in place of pieces. */
    const atomic_long *done;
    int64_t total;
} fl_parallel;

/* A failure stops the pieces that have not begun. Of several, the first piece's is reported. */
FL_CHECKED fl_status fl_parallel_run(const fl_parallel *work, fl_error *error);

typedef struct fl_shared_work {
    const char *doing;
    int64_t count, threads;
    /* Returns FL_BUSY if, not being `patient`, it has left the piece to another process. */
    fl_status (*run)(void *context, int64_t index, bool patient, fl_error *error);
    void *context;
} fl_shared_work;

/* Does the pieces that nobody else is doing, and then waits for the rest. */
FL_CHECKED fl_status fl_share_work(const fl_shared_work *work, fl_error *error);
