/* For every N, fails the Nth allocation, read, write and thread start of a whole job. The job must
 * give the right batches or the right kind of error, leave nothing open, and not spoil the next
 * run. The sanitizers look for leaks. Being slow, they try only some N, unless
 * FEEDLINE_TEST_ALL_FAULTS is set.
 *
 * A job's time grows with the square of its calls, so its input should be as small as it can be.
 * Each area has a program of its own, and ctest runs those in parallel. */
#pragma once

#include "base/error.h"
#include "support.h"

/* Replaces the dataset with one that is made from it. */
typedef fl_status pipeline(fl_dataset **dataset);

typedef struct job {
    const char *path;
    pipeline *extend;
    fl_shuffle shuffle;
    const char *arguments; /* optional; if given, the path is opened with fl_read */
    const char *bucket_by;
    const fl_collation *collate; /* optional */
    const char *format;          /* optional, with `arguments`; by default it is guessed */
    bool is_fed;                 /* its batches come from a feeder */
} job;

void survives_every_fault(void **state);

/* A cmocka test. The arguments after its name are a job's fields, with a path in tests/samples. */
#define JOB(name, ...)                                                                             \
    {                                                                                              \
        name, survives_every_fault, .initial_state = &(job) { SAMPLES __VA_ARGS__ }                \
    }

/* ---- Parts of pipelines */

/* Swaps `*next` in if `status` is FL_OK. Otherwise the dataset stays as it was. */
fl_status replace_dataset(fl_dataset **dataset, fl_status status, fl_dataset *const *next);
fl_status mix_with_itself(fl_dataset **dataset);
/* Saves the dataset, and loads it again. */
fl_status send_elsewhere(fl_dataset **dataset);
