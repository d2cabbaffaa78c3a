/* What the order knows of a dataset: a tree of the parts that are shuffled separately.
 *
 * Mixing and resampling give other rows in each epoch, so the order names a row by its id: its
 * number among all the rows that could come, with the parts laid end to end. Without those verbs
 * there is one part, and a row's id is its number. */
#pragma once

#include "base/vector.h"
#include "order/draws.h"
#include "order/schedule.h"

typedef struct fl_outline {
    int64_t rows;       /* in an epoch */
    int64_t whole_rows; /* what that would be without a limit on top */

    int64_t first_id;
    double share;   /* of the whole epoch's rows */
    int64_t number; /* among all outlines, each before its parts */

    /* A tip of the tree, if there are no parts. */
    const fl_draws *draws;  /* NULL: each row once */
    fl_vector block_starts; /* of int64_t, with the end; empty if any row is as cheap */

    /* Or parts that take turns. */
    fl_portions portions;
    int64_t *counts;            /* those of `portions` */
    const int64_t *part_starts; /* not NULL: unless shuffled, they come one after the other */
    struct fl_outline *parts;
} fl_outline;

/* Frees the blocks, the counts and the parts. The rest is borrowed. */
void fl_outline_free(fl_outline *outline);

/* With all its parts, and theirs. */
int64_t fl_outline_count(const fl_outline *outline);
/* The tip that holds an id. */
const fl_outline *fl_outline_find(const fl_outline *outline, int64_t id);

/* In rows; 0 if there are no blocks. */
int64_t fl_outline_choose_window(const fl_outline *outline, int64_t row_bytes);
/* A tip's part, in rows, of a window that is shared by all. */
int64_t fl_outline_window(const fl_outline *tip, int64_t window);

typedef struct fl_block_counts {
    int64_t blocks;
    int64_t rows_in_one_of_each; /* tip's blocks */
    int64_t rows_in_window, blocks_in_window;
} fl_block_counts;

/* Summed over the tips. A window holds no more than each of `ranks` has. */
fl_block_counts fl_outline_count_blocks(const fl_outline *outline, int64_t window, int64_t ranks);

static inline int64_t fl_outline_blocks(const fl_outline *tip) {
    return tip->block_starts.size > 0 ? (int64_t)FL_VECTOR_COUNT(&tip->block_starts, int64_t) - 1
                                      : 0;
}
