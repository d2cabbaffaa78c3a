/* A sequence gives the row at each position of one epoch, before the epoch is cut into ranks and
 * steps. Any position can be looked up without visiting the earlier ones.
 *
 * A position is an index into the epoch, counted over all ranks. Positions are dealt to lanes in
 * turn, so position p belongs to lane p % lanes. When ranks must keep to their own rows, as in a
 * window or local shuffle, there is a lane for each rank that began the epoch. Otherwise there is
 * one lane.
 *
 * A sequence does not change once it is built, so any number of threads may pick from it. */
#pragma once

#include "order/phased/timetable.h"
#include "order/shuffle.h"

/* A row that has been chosen for a slot of a batch. */
typedef struct fl_pick {
    int64_t id;   /* the row's id, as shuffle_tree.h defines it */
    uint64_t key; /* seeds the row's random steps; does not depend on which rank gets the row */
    /* The same for all of a leaf's rows in one pass, and 0 without a shuffle. See `is_dealt` in
     * sources/source.h. */
    uint64_t deal;
} fl_pick;

/* A row to try in place of one that failed to load. */
typedef struct fl_substitute {
    fl_pick pick;
    bool is_fair_sample; /* true if it was drawn from the whole leaf, and not from one block */
} fl_substitute;

/* The order of one node of the shuffle tree. */
typedef struct fl_sequenced {
    fl_arrangement arrangement; /* used if the node is a leaf */
    fl_schedule *schedule;      /* used if the node has parts */
    fl_timetable *timetable;    /* used instead if the node is a phased mix */
} fl_sequenced;

/* A zeroed fl_sequence is safe to free. */
typedef struct fl_sequence {
    const fl_shuffle_tree *tree; /* borrowed; fl_sequence_free does not use it */
    fl_shuffle shuffle;
    int64_t lanes;
    uint64_t key;        /* derived from the seed and the epoch; the picks' keys come from it */
    int64_t count;       /* the number of nodes in the tree */
    fl_sequenced *items; /* one for each node, indexed by the node's `number` */
} fl_sequence;

/* Builds the sequence for one epoch. `sequence` must start zeroed, and the caller must free it even
 * on failure. */
FL_CHECKED fl_status fl_sequence_init(fl_sequence *sequence, const fl_shuffle_tree *tree,
                                      const fl_shuffling *how, fl_error *error);
void fl_sequence_free(fl_sequence *sequence);

/* Returns true if `tree` has parts and its schedule interleaves them. Returns false for a leaf, and
 * for a concatenation whose parts come one after another. */
static inline bool fl_sequence_takes_turns(const fl_sequence *sequence,
                                           const fl_shuffle_tree *tree) {
    return tree->parts &&
           !(tree->part_starts && sequence->shuffle == FL_SHUFFLE_NONE && sequence->lanes == 1);
}

/* Writes the row at the run's ith position to picks[positions.slots[i]]. */
void fl_sequence_pick(const fl_sequence *sequence, fl_position_run positions, fl_pick *picks);
/* Like fl_sequence_pick, for a caller that has scheduled the root's parts itself. The positions are
 * counted within part number `part`. */
void fl_sequence_pick_part(const fl_sequence *sequence, int64_t part, fl_position_run positions,
                           fl_pick *picks);
/* Returns a row to try in place of `bad`, which failed to load. The substitute comes from the same
 * leaf, so that a mix keeps its proportions. The choice is deterministic. */
fl_substitute fl_sequence_substitute(const fl_sequence *sequence, fl_pick bad);
