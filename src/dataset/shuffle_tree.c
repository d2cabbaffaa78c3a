/* Tells the order about a dataset: which parts it has, and which rows are stored together. */
#include <stdlib.h>

#include "dataset/dataset.h"
#include "order/split.h"

/* Among sources with blocks, one without is cut into blocks of this many rows. */
enum { ROWS_IN_MADE_UP_BLOCK = 64 };

static bool has_blocks(const fl_dataset *node) {
    for (int64_t i = 0; i < node->child_count; i++)
        if (has_blocks(node->children[i]))
            return true;
    return node->source && node->source->block_starts.size > 0;
}

static void add_start(fl_vector *starts, int64_t id) { fl_vector_add(starts, &id, sizeof id); }

static void add_blocks(const fl_dataset *node, int64_t offset, fl_vector *starts);

/* A block is each stretch of taken rows that lie in one of the child's blocks. */
static void add_taken_blocks(const fl_dataset *node, int64_t offset, fl_vector *starts) {
    fl_vector below = {0};
    add_blocks(node->children[0], 0, &below);
    starts->failed |= below.failed;
    const int64_t *below_starts = below.data;
    int64_t count = below.failed ? 0 : (int64_t)FL_VECTOR_COUNT(&below, int64_t);
    for (int64_t i = 0; !node->taken && i < count && below_starts[i] < node->ids; i++)
        add_start(starts, offset + below_starts[i]);
    for (int64_t row = 0, previous = -1; node->taken && count > 0 && row < node->rows; row++) {
        int64_t block = fl_find_start(below_starts, count, node->taken[row]);
        if (block != previous)
            add_start(starts, offset + row);
        previous = block;
    }
    fl_vector_free(&below);
}

/* The first id of each block. */
static void add_blocks(const fl_dataset *node, int64_t offset, fl_vector *starts) {
    if (node->kind == FL_NODE_TAKE) {
        add_taken_blocks(node, offset, starts);
    } else if (!node->source) {
        for (int64_t i = 0; i < node->child_count; i++)
            add_blocks(node->children[i], offset + (node->first_id ? node->first_id[i] : 0),
                       starts);
    } else if (node->source->block_starts.size > 0) {
        const fl_vector *own = &node->source->block_starts;
        for (size_t i = 0; i < FL_VECTOR_COUNT(own, int64_t); i++)
            add_start(starts, offset + ((const int64_t *)own->data)[i]);
    } else {
        for (int64_t row = 0; row < node->rows; row += ROWS_IN_MADE_UP_BLOCK)
            add_start(starts, offset + row);
    }
}

/* A block without weight is never read, so it must not take up room in a window. */
static void keep_drawn_blocks(const fl_draws *draws, fl_vector *starts) {
    int64_t *items = starts->data;
    size_t kept = starts->size > 0;
    for (size_t i = 1; i < FL_VECTOR_COUNT(starts, int64_t); i++)
        if (draws->starts[items[i]] > draws->starts[items[kept - 1]])
            items[kept++] = items[i];
    starts->size = kept * sizeof *items;
}

static fl_status build_leaf(const fl_dataset *node, fl_shuffle_tree *leaf, fl_error *error) {
    leaf->draws = node->kind == FL_NODE_RESAMPLE ? &node->draws : NULL;
    if (leaf->whole_rows == 0 || !has_blocks(node))
        return FL_OK;
    add_blocks(node, 0, &leaf->block_starts);
    if (leaf->draws)
        keep_drawn_blocks(leaf->draws, &leaf->block_starts);
    int64_t end = leaf->draws ? node->ids : leaf->whole_rows, *starts = leaf->block_starts.data;
    while (leaf->block_starts.size > 0 &&
           starts[FL_VECTOR_COUNT(&leaf->block_starts, int64_t) - 1] >= end)
        leaf->block_starts.size -= sizeof *starts;
    add_start(&leaf->block_starts, end);
    return fl_vector_check(&leaf->block_starts, error);
}

static fl_status build_node(int64_t *count, const fl_dataset *node, fl_shuffle_tree *tree,
                            fl_error *error);

/* A part that varies must shuffle itself, so a shuffle of such a concat is a mix by size. */
static fl_status build_parts(int64_t *count, const fl_dataset *node, fl_shuffle_tree *tree,
                             fl_error *error) {
    bool is_concat = node->kind == FL_NODE_CONCAT;
    tree->part_starts = is_concat ? node->first_row : NULL;
    tree->parts = calloc((size_t)node->child_count, sizeof *tree->parts);
    int64_t *counts = tree->counts = calloc((size_t)node->child_count, sizeof *counts);
    if (!tree->parts || !counts)
        return FL_OUT_OF_MEMORY(error);
    tree->portions = (fl_portions){node->child_count, counts,
                                   node->stop == FL_STOP_LONGEST ? node->weights : NULL};
    for (int64_t i = 0; i < node->child_count; i++) {
        fl_shuffle_tree *part = &tree->parts[i];
        counts[i] = fl_clamp(tree->whole_rows - node->first_row[i], 0, node->counts[i]);
        part->rows = is_concat ? counts[i] : node->children[i]->rows;
        part->first_id = tree->first_id + node->first_id[i];
        part->share = tree->share * (double)counts[i] / (double)fl_max(tree->whole_rows, 1);
        FL_TRY(build_node(count, node->children[i], part, error));
    }
    return FL_OK;
}

/* `shuffle tree` has its rows, its first id and its share. A limit cuts a mix or a resample short
 * after its shuffle, and anything else before. */
static fl_status build_node(int64_t *count, const fl_dataset *node, fl_shuffle_tree *tree,
                            fl_error *error) {
    tree->number = (*count)++;
    while (node->varies && !node->counts && node->kind != FL_NODE_RESAMPLE)
        node = node->children[0];
    tree->whole_rows = node->varies && node->kind != FL_NODE_CONCAT ? node->rows : tree->rows;
    return node->varies && node->counts ? build_parts(count, node, tree, error)
                                        : build_leaf(node, tree, error);
}

fl_status fl_dataset_shuffle_tree(const fl_dataset *dataset, fl_shuffle_tree *tree,
                                  fl_error *error) {
    *tree = (fl_shuffle_tree){.rows = dataset->rows, .share = 1};
    return build_node(&(int64_t){0}, dataset, tree, error);
}
