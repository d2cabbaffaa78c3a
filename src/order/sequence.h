/* The row at each position of one epoch, before anything is cut into ranks and steps. */
#pragma once

#include "order/shuffle.h"

typedef struct fl_pick {
    int64_t id;
    uint64_t key; /* seeds the row's random steps; the same on whichever rank it falls */
} fl_pick;

typedef struct fl_sequenced {
    fl_arrangement arrangement; /* of a leaf */
    fl_schedule *schedule;      /* of parts */
} fl_sequenced;

/* A zeroed one can be freed. */
typedef struct fl_sequence {
    const fl_shuffle_tree *tree; /* borrowed, but not needed to free it */
    fl_shuffle shuffle;
    int64_t lanes;
    uint64_t key;
    int64_t count;
    fl_sequenced *items; /* by the shuffle trees' numbers */
} fl_sequence;

FL_CHECKED fl_status fl_sequence_init(fl_sequence *sequence, const fl_shuffle_tree *tree,
                                      const fl_shuffling *how, fl_error *error);
void fl_sequence_free(fl_sequence *sequence);

/* Whether an shuffle tree has parts that follow its schedule, and not one another. */
static inline bool fl_sequence_takes_turns(const fl_sequence *sequence,
                                           const fl_shuffle_tree *tree) {
    return tree->parts &&
           !(tree->part_starts && sequence->shuffle == FL_SHUFFLE_NONE && sequence->lanes == 1);
}

/* Writes each position's row to its slot of `picks`. */
void fl_sequence_pick(const fl_sequence *sequence, fl_position_run positions, fl_pick *picks);
/* For a caller that has scheduled the outermost parts itself. */
void fl_sequence_pick_part(const fl_sequence *sequence, int64_t part, fl_position_run positions,
                           fl_pick *picks);
/* The row to try after `bad` has failed. It is of the same part, so that a mix keeps its shares. */
fl_pick fl_sequence_substitute(const fl_sequence *sequence, fl_pick bad);
