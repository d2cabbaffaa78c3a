/* A position run is a few consecutive positions of one lane, with the slots of a batch that they
 * fill. The order works on runs instead of single rows, so that the rows of a run share the cost of
 * divisions and searches. sequence.h defines positions and lanes. */
#pragma once

#include "base/numbers.h"

enum { FL_LONGEST_POSITION_RUN = 256 };

typedef struct fl_position_run {
    int64_t position; /* the first position; each later one is `lanes` higher */
    int64_t count;    /* at most FL_LONGEST_POSITION_RUN */
    /* The slot for each position. A function that receives the run may reorder this array. */
    uint8_t *slots;
} fl_position_run;

/* Removes up to `count` positions from the front of a run, and returns them as a run. */
static inline fl_position_run fl_position_run_cut(fl_position_run *positions, int64_t count,
                                                  int64_t lanes) {
    fl_position_run front = {positions->position, fl_min(count, positions->count),
                             positions->slots};
    *positions = (fl_position_run){front.position + front.count * lanes,
                                   positions->count - front.count, front.slots + front.count};
    return front;
}
