/* One epoch's arrangement of the rows of one leaf. In a window or local shuffle the positions are
 * dealt in turn to a lane for each of the ranks that began the epoch, and a lane keeps to its own
 * share of the rows. */
#pragma once

#include "order/permutation.h"
#include "order/shuffle_tree.h"

typedef struct fl_arrangement {
    fl_shuffle shuffle;
    int64_t rows, lanes, window;
    uint64_t key;
    fl_permutation all_rows;
    /* With blocks, the shares lie end to end as pieces of them: from piece_starts[i] on come the
     * rows from piece_rows[i] on. */
    int64_t piece_count;
    int64_t *piece_starts, *piece_rows;
} fl_arrangement;

typedef struct fl_shuffling {
    fl_shuffle shuffle;
    uint64_t seed;
    int64_t epoch, lanes, window;
} fl_shuffling;

static inline bool fl_shuffle_has_lanes(fl_shuffle shuffle) {
    return shuffle == FL_SHUFFLE_WINDOW || shuffle == FL_SHUFFLE_LOCAL;
}

FL_CHECKED fl_status fl_arrangement_init(fl_arrangement *arrangement, const fl_shuffle_tree *leaf,
                                         const fl_shuffling *how, fl_error *error);
void fl_arrangement_free(fl_arrangement *arrangement);
/* A mix may go through the rows several times in an epoch, and each pass has its own order. */
void fl_arrangement_rows(const fl_arrangement *arrangement, uint64_t pass,
                         fl_position_run positions, int64_t *rows);
/* If the leaf has draws, it is those that are arranged, and this is their key. */
uint64_t fl_arrangement_draw_key(const fl_arrangement *arrangement, uint64_t pass);
