/* The shuffle tree is all that the order knows about a dataset. Each leaf is a set of rows that is
 * shuffled separately. Each inner node interleaves the rows of its children, which are its parts.
 *
 * Mixing and resampling give different rows in each epoch, so the order identifies a row by its id.
 * The id is the row's index among all the rows that could appear, with the leaves laid end to end.
 * A dataset that neither mixes nor resamples is a single leaf, and there a row's id is its number.
 *
 * A dataset has an original tree, whose blocks are ranges of consecutive ids. If the dataset
 * chooses its rows so that a window of those ranges would read the stored blocks many times over,
 * it also has a revised tree, which follows the stored blocks. Only window and local shuffles use
 * that tree.
 *
 * A tree takes memory for each node and each block. It takes memory for each row only where the
 * rows were chosen out of their stored order.
 *
 * The size of a window is in rows, which the leaves divide by their shares. If the root is a phased
 * mix, the size is instead the number of blocks that each leaf has. A leaf's order must not depend
 * on its share there, because a later phase changes the shares. */
#pragma once

#include "base/vector.h"
#include "order/draws.h"
#include "order/phased/phases.h"
#include "order/schedule.h"

/* How the rows of a leaf are stored. A stored block is a source's block, which is read whole even
 * if the leaf has only some of its rows. Sizes are in rows. */
typedef struct fl_leaf_storage {
    bool is_choice;    /* a take or a resample chose some of the rows */
    bool is_scattered; /* the leaf's blocks come back to the same stored blocks again and again */
    int64_t first_source, sources; /* the leaves of the dataset that the rows come from */
    int64_t row_bytes;
    int64_t blocks, rows; /* the stored blocks that have rows of the leaf, and their total size */
    double rows_read_unshuffled; /* by a pass without a shuffle, if only a window fits in memory */
    /* Leaves that go through the same blocks side by side share the work. These are the fractions
     * of this leaf's reads, and of its window's memory, that the other leaves account for. */
    double shared_reads, shared_memory;
} fl_leaf_storage;

typedef struct fl_shuffle_tree {
    int64_t rows;       /* the rows that this node gives in an epoch */
    int64_t whole_rows; /* the same, before any limit that is applied after the shuffle */

    int64_t first_id; /* the lowest id under this node */
    double share;     /* the fraction of the whole epoch's rows that come from this node */
    int64_t number;   /* the node's index in a pre-order walk of the tree */

    /* These fields describe the root. */
    struct fl_shuffle_tree *revised; /* NULL unless this is an original tree that has a revision */
    /* In a revised tree, the default size of a window, and how many rows may go by between two uses
     * of a block that is still wanted. An original tree has no `window` of its own. */
    int64_t window, patience;

    /* These fields describe a leaf, which is a node whose `parts` is NULL. */
    const fl_draws *draws; /* the weighted draws, or NULL if each row appears once */
    /* The first row of each block and then the end of the last, as int64_t. A block is a range of
     * rows that are stored together. The vector is empty if every row is equally cheap to reach. */
    fl_vector block_starts;
    fl_leaf_storage storage;
    bool has_window_in_blocks; /* the root is a phased mix */

    /* These fields describe a leaf of a revised tree. */
    double window_share; /* the leaf's part of a window, if that is not its `share` */
    /* Unless it is NULL, the leaf's rows, sorted by stored block and then by number. `block_starts`
     * then refers to the entries of this array. So does `draws`, which points to the leaf's own
     * `grouped_draws`. */
    int64_t *grouped_rows;
    fl_draws grouped_draws;
    /* Unless it is NULL, a key for each block. The blocks are shuffled by their keys, so that
     * leaves which have the same stored blocks visit them in the same order. */
    uint64_t *block_keys;

    /* These fields describe an inner node. */
    fl_portions portions;    /* how many rows each part gives, and at what rate */
    const fl_phases *phases; /* of a phased mix, whose `portions` are right only to a few rows */
    int64_t *counts;         /* owns the array that portions.counts points to */
    /* For a concatenation, the first row of each part, and otherwise NULL. Without a shuffle, the
     * parts of a concatenation come one after another instead of taking turns. */
    const int64_t *part_starts;
    struct fl_shuffle_tree *parts; /* an array of portions.sources nodes */
} fl_shuffle_tree;

/* Frees what the tree owns, which is everything but `draws`, `part_starts`, `phases` and the
 * weights. */
void fl_shuffle_tree_free(fl_shuffle_tree *tree);

static inline bool fl_shuffle_tree_is_revised(const fl_shuffle_tree *root) {
    return root->window > 0;
}

/* Returns the number of nodes in a tree, given its root. */
int64_t fl_shuffle_tree_count(const fl_shuffle_tree *tree);
/* Returns the leaf that contains `id`. */
const fl_shuffle_tree *fl_shuffle_tree_find(const fl_shuffle_tree *tree, int64_t id);

enum { FL_MOST_BLOCKS_IN_WINDOW = 64, FL_FEWEST_BLOCKS_THAT_MIX = 8 };

/* Returns how many blocks of this size a window holds: as many as fit in 1 GiB, but at least 1 and
 * at most FL_MOST_BLOCKS_IN_WINDOW. */
int64_t fl_blocks_in_window(int64_t block_bytes);
/* Returns the default size of an original tree's window, or 0 if no leaf has blocks. The
 * window holds the same number of blocks for each leaf. */
int64_t fl_shuffle_tree_choose_window(const fl_shuffle_tree *tree, int64_t row_bytes);
/* Returns a leaf's part, in rows, of a window that all the leaves share. The leaf must have
 * blocks. */
int64_t fl_shuffle_tree_window(const fl_shuffle_tree *leaf, int64_t window);

typedef struct fl_block_counts {
    int64_t blocks;                           /* all the blocks there are */
    int64_t rows_in_one_of_each;              /* the rows in one average block of each leaf */
    int64_t rows_in_window, blocks_in_window; /* what one rank's window holds */
    int64_t stored_rows_in_window;            /* this also counts the unchosen rows */
    bool is_scattered;                        /* some leaf is scattered */
} fl_block_counts;

/* Sums the counts over all the leaves, for a window of size `window`. A leaf's blocks are divided
 * among `ranks` ranks, and a window holds no more blocks than one rank has. */
fl_block_counts fl_shuffle_tree_count_blocks(const fl_shuffle_tree *tree, int64_t window,
                                             int64_t ranks);

/* Returns the number of blocks in a leaf, which is 0 if the leaf has none. */
static inline int64_t fl_shuffle_tree_blocks(const fl_shuffle_tree *leaf) {
    return leaf->block_starts.size > 0 ? (int64_t)FL_VECTOR_COUNT(&leaf->block_starts, int64_t) - 1
                                       : 0;
}

/* Returns the rows in an average block of a leaf, or all its rows if it has no blocks. */
static inline int64_t fl_shuffle_tree_block_rows(const fl_shuffle_tree *leaf) {
    return fl_divide_up(leaf->whole_rows, fl_max(fl_shuffle_tree_blocks(leaf), 1));
}

/* Returns how many blocks of a leaf one of `ranks` ranks has in its window. The leaf must have
 * blocks. */
int64_t fl_shuffle_tree_blocks_held(const fl_shuffle_tree *leaf, int64_t window, int64_t ranks);
