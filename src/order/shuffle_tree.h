/* The shuffle tree is all that the order knows about a dataset. Each leaf is a set of rows that is
 * shuffled separately. Each inner node interleaves the rows of its children, which are its parts.
 *
 * Mixing and resampling give different rows in each epoch, so the order identifies a row by its id.
 * The id is the row's index among all the rows that could appear, with the leaves laid end to end.
 * A dataset that neither mixes nor resamples is a single leaf, and there a row's id is its number.
 *
 * A tree takes memory for each node and each block, but none for each row. */
#pragma once

#include "base/vector.h"
#include "order/draws.h"
#include "order/schedule.h"

typedef struct fl_shuffle_tree {
    int64_t rows;       /* the rows that this node gives in an epoch */
    int64_t whole_rows; /* the same, before any limit that is applied after the shuffle */

    int64_t first_id; /* the lowest id under this node */
    double share;     /* the fraction of the whole epoch's rows that come from this node */
    int64_t number;   /* the node's index in a pre-order walk of the tree */

    /* These fields describe a leaf, which is a node whose `parts` is NULL. */
    const fl_draws *draws; /* the weighted draws, or NULL if each row appears once */
    /* The first row of each block and then the end of the last, as int64_t. A block is a range of
     * rows that are stored together. The vector is empty if every row is equally cheap to reach. */
    fl_vector block_starts;

    /* These fields describe an inner node. */
    fl_portions portions; /* how many rows each part gives, and at what rate */
    int64_t *counts;      /* owns the array that portions.counts points to */
    /* For a concatenation, the first row of each part, and otherwise NULL. Without a shuffle, the
     * parts of a concatenation come one after another instead of taking turns. */
    const int64_t *part_starts;
    struct fl_shuffle_tree *parts; /* an array of portions.sources nodes */
} fl_shuffle_tree;

/* Frees `block_starts`, `counts` and `parts`, recursively. The other pointers are borrowed. */
void fl_shuffle_tree_free(fl_shuffle_tree *tree);

/* Returns the number of nodes in a tree, given its root. */
int64_t fl_shuffle_tree_count(const fl_shuffle_tree *tree);
/* Returns the leaf that contains `id`. */
const fl_shuffle_tree *fl_shuffle_tree_find(const fl_shuffle_tree *tree, int64_t id);

/* Returns the default size of a shuffle window in rows, or 0 if no leaf has blocks. The window
 * holds as many blocks of each leaf as fit in 1 GiB, but at least 1 and at most 64. */
int64_t fl_shuffle_tree_choose_window(const fl_shuffle_tree *tree, int64_t row_bytes);
/* Returns a leaf's part, in rows, of a window that all the leaves share. The part is in proportion
 * to the leaf's `share`. The leaf must have blocks. */
int64_t fl_shuffle_tree_window(const fl_shuffle_tree *leaf, int64_t window);

typedef struct fl_block_counts {
    int64_t blocks;                           /* all the blocks there are */
    int64_t rows_in_one_of_each;              /* the rows in one average block of each leaf */
    int64_t rows_in_window, blocks_in_window; /* what one rank's window holds */
} fl_block_counts;

/* Sums the counts over all the leaves, for a window of `window` rows. A leaf's blocks are divided
 * among `ranks` ranks, and a window holds no more blocks than one rank has. */
fl_block_counts fl_shuffle_tree_count_blocks(const fl_shuffle_tree *tree, int64_t window,
                                             int64_t ranks);

/* Returns the number of blocks in a leaf, which is 0 if the leaf has none. */
static inline int64_t fl_shuffle_tree_blocks(const fl_shuffle_tree *leaf) {
    return leaf->block_starts.size > 0 ? (int64_t)FL_VECTOR_COUNT(&leaf->block_starts, int64_t) - 1
                                       : 0;
}
