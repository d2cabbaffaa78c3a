#include "order/shuffle_tree.h"

#include <stdlib.h>

#include "base/numbers.h"

/* The target size of a window. It is a constant because the order must not depend on the machine's
 * memory. */
#define WINDOW_BYTES FL_GIB

void fl_shuffle_tree_free(fl_shuffle_tree *tree) {
    for (int64_t i = 0; i < tree->portions.sources; i++)
        fl_shuffle_tree_free(&tree->parts[i]);
    if (tree->revised)
        fl_shuffle_tree_free(tree->revised);
    free(tree->revised);
    free(tree->grouped_rows);
    free(tree->grouped_draws.starts);
    free(tree->block_keys);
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

int64_t fl_shuffle_tree_window(const fl_shuffle_tree *leaf, int64_t window) {
    if (leaf->has_window_in_blocks)
        return fl_clamp(window, 1, FL_MOST_BLOCKS_IN_WINDOW) * fl_shuffle_tree_block_rows(leaf);
    double share = leaf->window_share > 0 ? leaf->window_share : leaf->share;
    if (share == 1)
        return fl_max(window, 1);
    int64_t block_rows = fl_shuffle_tree_block_rows(leaf);
    return fl_max((int64_t)((double)window * share) / block_rows, 1) * block_rows;
}

int64_t fl_shuffle_tree_blocks_held(const fl_shuffle_tree *leaf, int64_t window, int64_t ranks) {
    return fl_min(fl_shuffle_tree_window(leaf, window) / fl_shuffle_tree_block_rows(leaf),
                  fl_divide_up(fl_shuffle_tree_blocks(leaf), ranks));
}

static int64_t stored_rows_in(const fl_shuffle_tree *leaf, int64_t blocks) {
    const fl_leaf_storage *storage = &leaf->storage;
    if (!storage->is_choice && storage->shared_memory == 0)
        return blocks * fl_shuffle_tree_block_rows(leaf);
    double fraction = (double)fl_min(blocks, storage->blocks) / (double)fl_max(storage->blocks, 1);
    return (int64_t)((double)storage->rows * fraction * (1 - storage->shared_memory));
}

static void add_counts(const fl_shuffle_tree *tree, int64_t window, int64_t ranks,
                       fl_block_counts *counts) {
    for (int64_t i = 0; i < tree->portions.sources; i++)
        add_counts(&tree->parts[i], window, ranks, counts);
    if (fl_shuffle_tree_blocks(tree) == 0)
        return;
    int64_t held = fl_shuffle_tree_blocks_held(tree, window, ranks);
    counts->blocks += fl_shuffle_tree_blocks(tree);
    counts->rows_in_one_of_each += fl_shuffle_tree_block_rows(tree);
    counts->is_scattered |= tree->storage.is_scattered;
    counts->blocks_in_window += held;
    counts->rows_in_window += held * fl_shuffle_tree_block_rows(tree);
    counts->stored_rows_in_window += stored_rows_in(tree, held);
}

fl_block_counts fl_shuffle_tree_count_blocks(const fl_shuffle_tree *tree, int64_t window,
                                             int64_t ranks) {
    fl_block_counts counts = {0};
    add_counts(tree, window, ranks, &counts);
    return counts;
}

int64_t fl_blocks_in_window(int64_t block_bytes) {
    return fl_clamp(WINDOW_BYTES / fl_max(block_bytes, 1), 1, FL_MOST_BLOCKS_IN_WINDOW);
}

int64_t fl_shuffle_tree_choose_window(const fl_shuffle_tree *tree, int64_t row_bytes) {
    int64_t block_rows = fl_shuffle_tree_count_blocks(tree, 0, 1).rows_in_one_of_each;
    int64_t blocks = fl_blocks_in_window(fl_size_product(block_rows, row_bytes));
    return tree->phases && block_rows > 0 ? blocks : fl_size_product(blocks, block_rows);
}
