/* Positions that follow one another in a lane, and the slots of a batch that they fill. The order
 * works on these rather than on rows, so that its divisions and searches are shared. */
#pragma once

#include "base/numbers.h"

enum { FL_LONGEST_POSITION_RUN = 256 };

typedef struct fl_position_run {
    int64_t position; /* the first; the rest are a step of `lanes` apart */
    int64_t count;
    uint8_t *slots; /* whoever is given a position run may reorder them */
} fl_position_run;

/* Cuts up to `count` positions off the front. */
static inline fl_position_run fl_position_run_cut(fl_position_run *positions, int64_t count,
                                                  int64_t lanes) {
    fl_position_run front = {positions->position, fl_min(count, positions->count),
                             positions->slots};
    *positions = (fl_position_run){front.position + front.count * lanes,
                                   positions->count - front.count, front.slots + front.count};
    return front;
}
