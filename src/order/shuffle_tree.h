/* What the order knows of a dataset: a tree of the parts that are shuffled separately.
 *
 * Mixing and resampling give other rows in each epoch, so the order names a row by its id: its
 * number among all the rows that could come, with the parts laid end to end. Without those verbs
 * there is one part, and a row's id is its number. */
#pragma once

#include "base/vector.h"
#include "order/draws.h"
#include "order/schedule.h"

typedef struct fl_shuffle_tree {
    int64_t rows;       /* in an epoch */
    int64_t whole_rows; /* what that would be without a limit on top */

    int64_t first_id;
    double share;   /* of the whole epoch's rows */
    int64_t number; /* among all shuffle trees, each before its parts */

    /* A leaf of the tree, if there are no parts. */
    const fl_draws *draws;  /* NULL: each row once */
    fl_vector block_starts; /* of int64_t, with the end; empty if any row is as cheap */

    /* Or parts that take turns. */
    fl_portions portions;
    int64_t *counts;            /* those of `portions` */
    const int64_t *part_starts; /* not NULL: unless shuffled, they come one after the other */
    struct fl_shuffle_tree *parts;
} fl_shuffle_tree;

/* Frees the blocks, the counts and the parts. The rest is borrowed. */
void fl_shuffle_tree_free(fl_shuffle_tree *tree);

/* With all its parts, and theirs. */
int64_t fl_shuffle_tree_count(const fl_shuffle_tree *tree);
/* The leaf that holds an id. */
const fl_shuffle_tree *fl_shuffle_tree_find(const fl_shuffle_tree *tree, int64_t id);

/* In rows; 0 if there are no blocks. */
int64_t fl_shuffle_tree_choose_window(const fl_shuffle_tree *tree, int64_t row_bytes);
/* A leaf's part, in rows, of a window that is shared by all. */
int64_t fl_shuffle_tree_window(const fl_shuffle_tree *leaf, int64_t window);

typedef struct fl_block_counts {
    int64_t blocks;
    int64_t rows_in_one_of_each; /* leaf's blocks */
    int64_t rows_in_window, blocks_in_window;
} fl_block_counts;

/* Summed over the leaves. A window holds no more than each of `ranks` has. */
fl_block_counts fl_shuffle_tree_count_blocks(const fl_shuffle_tree *tree, int64_t window,
                                             int64_t ranks);

static inline int64_t fl_shuffle_tree_blocks(const fl_shuffle_tree *leaf) {
    return leaf->block_starts.size > 0 ? (int64_t)FL_VECTOR_COUNT(&leaf->block_starts, int64_t) - 1
                                       : 0;
}
