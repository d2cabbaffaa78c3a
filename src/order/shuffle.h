/* An arrangement is the order of one leaf's rows in one epoch.
 *
 * A global shuffle is a single permutation of the rows. In a window or local shuffle, each lane
 * (see sequence.h) has its own share of the rows, and shuffles that share one window at a time. If
 * the leaf has blocks, a share is made of whole blocks, except that a block is cut where a share
 * ends.
 *
 * Leaves with block keys are aligned. They put their blocks in a common order, and give each lane
 * of the whole epoch the same part of that order. One read of a block can then serve them all.
 *
 * An arrangement takes time and memory for each block and each lane, but not for each row. */
#pragma once

#include "order/permutation.h"
#include "order/shuffle_tree.h"

typedef struct fl_arrangement {
    fl_shuffle shuffle;
    int64_t rows, lanes, window; /* `window` is this leaf's part of the window, in rows */
    uint64_t key;                /* derived from the seed and the epoch */
    fl_permutation all_rows;     /* permutes the rows, unless there are pieces */
    /* If the leaf has blocks and the shuffle has lanes, the shares are laid end to end as a list of
     * pieces. A piece is a block or a part of a block. Piece i starts at offset piece_starts[i] in
     * that layout, and holds consecutive rows from piece_rows[i]. Otherwise both arrays are
     * NULL. */
    int64_t piece_count;
    int64_t *piece_starts, *piece_rows;
    int64_t first_lane; /* the lane whose share comes first in that layout */
} fl_arrangement;

/* The settings that decide an epoch's order. */
typedef struct fl_shuffling {
    fl_shuffle shuffle;
    uint64_t seed;
    int64_t epoch, lanes, window; /* `window` is in rows, over all the leaves */
    /* The sequence sets these two. They are the seed of the whole tree, and the leaf's lane that
     * feeds lane 0 of the whole epoch. */
    uint64_t common_seed;
    int64_t first_lane;
} fl_shuffling;

static inline bool fl_shuffle_has_lanes(fl_shuffle shuffle) {
    return shuffle == FL_SHUFFLE_WINDOW || shuffle == FL_SHUFFLE_LOCAL;
}

/* Arranges a leaf for one epoch. The caller must free the arrangement even on failure. */
FL_CHECKED fl_status fl_arrangement_init(fl_arrangement *arrangement, const fl_shuffle_tree *leaf,
                                         const fl_shuffling *how, fl_error *error);
void fl_arrangement_free(fl_arrangement *arrangement);
/* Sets rows[i] to the leaf's row at the run's ith position, ignoring the run's slots. A mix may go
 * through a leaf several times in an epoch, and each `pass` has its own order. */
void fl_arrangement_rows(const fl_arrangement *arrangement, uint64_t pass,
                         fl_position_run positions, int64_t *rows);
/* If the leaf has draws, the arrangement orders draws instead of rows. This returns the key to pass
 * to fl_draws_row for those draws. */
uint64_t fl_arrangement_draw_key(const fl_arrangement *arrangement, uint64_t pass);
/* Returns the deal of a pass, for its picks. */
uint64_t fl_arrangement_deal(const fl_arrangement *arrangement, uint64_t pass);
