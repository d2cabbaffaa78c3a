/* Measures how the leaves of a shuffle tree use their stored blocks, and sizes a revised tree's
 * window from the results.
 *
 * Leaves that choose from the same files form a family, as the class subsets in a mix do. A family
 * gets one window's worth of blocks in all. Its leaves are aligned (see order/shuffle.h), so those
 * that keep in step read each block once between them. Any other leaf is a family by itself.
 *
 * The results decide the order of rows, so changing them calls for a new version of the state. */
#pragma once

#include "dataset/blocks/stored_blocks.h"

typedef struct fl_leaf_survey {
    fl_shuffle_tree *leaf;
    uint64_t files, sources;            /* as in fl_block_map */
    int64_t source_blocks, source_rows; /* what the leaf chooses from */
    double pace;         /* passes through the leaf in an epoch, if it kept its first rate */
    int64_t family_size; /* set by fl_tree_survey_find_families */
    /* After some of the leaf's blocks, in a random order, the fraction of its rows that has come is
     * not quite the fraction of the blocks. This is the largest standard deviation of the gap. */
    double drift;
} fl_leaf_survey;

/* Fills in the survey and the leaf's `storage`, except for what the map cannot tell: the pace, the
 * row size, the sources and the shared fractions. */
FL_CHECKED fl_status fl_leaf_survey_take(fl_leaf_survey *survey, const fl_block_map *map,
                                         fl_error *error);

/* The surveys of all of a tree's leaves that have blocks. */
typedef struct fl_tree_survey {
    fl_shuffle_tree *root;
    fl_leaf_survey *leaves;
    int64_t count;
} fl_tree_survey;

/* Sorts the leaves into families, and sets their `shared_reads`. Call this before the others. */
void fl_tree_survey_find_families(fl_tree_survey survey);
/* Returns true if an original tree, with a window of this size, follows its stored blocks badly. */
bool fl_tree_survey_calls_for_revision(fl_tree_survey survey, int64_t window);
/* Sizes and divides a revised tree's window. Leaves that need no alignment lose their keys. */
void fl_tree_survey_share_window(fl_tree_survey survey);
/* Takes the place of fl_tree_survey_find_families and fl_tree_survey_share_window if the root is a
 * phased mix. No leaf's order may then depend on another leaf, so each is a family by itself. */
void fl_tree_survey_keep_apart(fl_tree_survey survey, bool is_revised);
