#include "order/shuffle_tree.h"

#include <stdlib.h>

#include "base/numbers.h"

enum { MOST_BLOCKS_IN_WINDOW = 64 };

/* The target size of a window. It is a constant because the order must not depend on the machine's
 * memory. */
#define WINDOW_BYTES FL_GIB

void fl_shuffle_tree_free(fl_shuffle_tree *tree) {
    for (int64_t i = 0; i < tree->portions.sources; i++)
        fl_shuffle_tree_free(&tree->parts[i]);
    free(tree->parts);
    free(tree->counts);
    fl_vector_free(&tree->block_starts);
}

int64_t fl_shuffle_tree_count(const fl_shuffle_tree *tree) {
    while (tree->parts)
        tree = &tree->parts[tree->portions.sources - 1];
    return tree->number + 1;
}

const fl_shuffle_tree *fl_shuffle_tree_find(const fl_shuffle_tree *tree, int64_t id) {
    while (tree->parts) {
        const fl_shuffle_tree *part = &tree->parts[tree->portions.sources - 1];
        while (part->first_id > id)
            part--;
        tree = part;
    }
    return tree;
}

static int64_t rows_in_block(const fl_shuffle_tree *leaf) {
    return fl_divide_up(leaf->whole_rows, fl_shuffle_tree_blocks(leaf));
}

int64_t fl_shuffle_tree_window(const fl_shuffle_tree *leaf, int64_t window) {
    if (leaf->share == 1)
        return fl_max(window, 1);
    int64_t blocks = (int64_t)((double)window * leaf->share) / rows_in_block(leaf);
    return fl_max(blocks, 1) * rows_in_block(leaf);
}

static void add_counts(const fl_shuffle_tree *tree, int64_t window, int64_t ranks,
                       fl_block_counts *counts) {
    for (int64_t i = 0; i < tree->portions.sources; i++)
        add_counts(&tree->parts[i], window, ranks, counts);
    int64_t blocks = fl_shuffle_tree_blocks(tree);
    if (blocks == 0)
        return;
    int64_t held = fl_min(fl_shuffle_tree_window(tree, window) / rows_in_block(tree),
                          fl_divide_up(blocks, ranks));
    counts->blocks += blocks;
    counts->rows_in_one_of_each += rows_in_block(tree);
    counts->blocks_in_window += held;
    counts->rows_in_window += held * rows_in_block(tree);
}

fl_block_counts fl_shuffle_tree_count_blocks(const fl_shuffle_tree *tree, int64_t window,
                                             int64_t ranks) {
    fl_block_counts counts = {0};
    add_counts(tree, window, ranks, &counts);
    return counts;
}

int64_t fl_shuffle_tree_choose_window(const fl_shuffle_tree *tree, int64_t row_bytes) {
    int64_t block_rows = fl_shuffle_tree_count_blocks(tree, 0, 1).rows_in_one_of_each;
    if (block_rows == 0)
        return 0;
    int64_t block_bytes = fl_max(fl_size_product(block_rows, row_bytes), 1);
    return fl_size_product(fl_clamp(WINDOW_BYTES / block_bytes, 1, MOST_BLOCKS_IN_WINDOW),
                           block_rows);
}
