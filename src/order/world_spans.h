/* An epoch of a window or local shuffle that several worlds have worked on.
 *
 * Each rank reads a lane of its own from the front. A new world lays the unread ends of the old
 * lanes end to end and cuts them evenly, so that a rank still reads neighbouring rows. In a mix it
 * does so for each source, and schedules what is left afresh, so that every batch keeps its shares.
 * That takes time and memory for each source and each earlier rank; without a mix it takes none. */
#pragma once

#include "order/sequence.h"

/* Each of `world_size` ranks took `rows` rows. */
typedef struct fl_stint {
    int64_t world_size, rows;
} fl_stint;

enum { FL_MAX_STINTS = 128 };

typedef struct fl_stints {
    int count;
    fl_stint items[FL_MAX_STINTS];
} fl_stints;

/* What each stint but the last left unread of each source. A zeroed one can be freed. */
typedef struct fl_leftovers {
    int count;
    struct fl_leftover *items;
} fl_leftovers;

FL_CHECKED fl_status fl_leftovers_init(fl_leftovers *leftovers, const fl_sequence *sequence,
                                       const fl_stints *stints, fl_error *error);
void fl_leftovers_free(fl_leftovers *leftovers);

/* Like fl_sequence_pick, for positions as the last stint counts them: among the rows that it began
 * with, and in its own lanes. */
void fl_stints_pick(const fl_stints *stints, const fl_leftovers *leftovers,
                    const fl_sequence *sequence, fl_streak streak, fl_pick *picks);
