/* What making rows has cost. Steps and reads add to these numbers, the engine sums them without
 * knowing what they count, and loader/stats.c reports them. */
#pragma once

#include <stdint.h>

/* The stages that time is counted in. */
typedef enum fl_stage {
    FL_STAGE_READ,
    FL_STAGE_DECODE,
    FL_STAGE_TRANSFORM,
    FL_STAGE_CALLBACK,
    FL_STAGE_COUNT,
} fl_stage;

typedef enum fl_counter {
    FL_BYTES_READ,
    FL_FRAMES_DECODED,
    FL_JPEG_INDEXES_FOUND,
    FL_JPEG_INDEXES_BUILT,
    FL_VALUES_NOT_CACHED, /* Values that cache() had no room for, in memory or on the disk. */
    FL_COUNTER_COUNT,
} fl_counter;

typedef struct fl_totals {
    int64_t counters[FL_COUNTER_COUNT];
    int64_t times[FL_STAGE_COUNT]; /* In nanoseconds. */
} fl_totals;

static inline void fl_totals_add(fl_totals *totals, const fl_totals *more) {
    for (int counter = 0; counter < FL_COUNTER_COUNT; counter++)
        totals->counters[counter] += more->counters[counter];
    for (int stage = 0; stage < FL_STAGE_COUNT; stage++)
        totals->times[stage] += more->times[stage];
}

static inline void fl_totals_subtract(fl_totals *totals, const fl_totals *part) {
    for (int counter = 0; counter < FL_COUNTER_COUNT; counter++)
        totals->counters[counter] -= part->counters[counter];
    for (int stage = 0; stage < FL_STAGE_COUNT; stage++)
        totals->times[stage] -= part->times[stage];
}
