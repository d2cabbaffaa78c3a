/* Positions that follow one another in a lane, and the slots of a batch that they fill. The order
 * works on these rather than on rows, so that its divisions and searches are shared. */
#pragma once

#include "base/numbers.h"

enum { FL_LONGEST_STREAK = 256 };

typedef struct fl_streak {
    int64_t position; /* the first; the rest are a step of `lanes` apart */
    int64_t count;
    uint8_t *slots; /* whoever is given a streak may reorder them */
} fl_streak;

/* Cuts up to `count` positions off the front. */
static inline fl_streak fl_streak_cut(fl_streak *streak, int64_t count, int64_t lanes) {
    fl_streak front = {streak->position, fl_min(count, streak->count), streak->slots};
    *streak = (fl_streak){front.position + front.count * lanes, streak->count - front.count,
                          front.slots + front.count};
    return front;
}
