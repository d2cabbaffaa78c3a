/* Tells the order about a dataset: which parts it has, and which rows are stored together. */
#include <stdlib.h>

#include "dataset/blocks/leaf_survey.h"

typedef struct builder {
    bool revises; /* it builds a revised tree instead of the original */
    const fl_shuffle_tree *root;
    int64_t nodes;     /* how many it has numbered */
    fl_vector surveys; /* of fl_leaf_survey */
} builder;

/* A node of the dataset, and what the nodes above it say about it. */
typedef struct branch {
    const fl_dataset *node;
    int64_t first_source;
    double rate;    /* the rows that it would give in an epoch, if no dataset of a mix ran out */
    bool is_stored; /* a node above has stored the rows, so the sources' blocks do not matter */
} branch;

/* ---- Leaves */

/* A block without weight is never read, so it must not take up room in a window. The last start is
 * the leaf's end. */
static void keep_drawn_blocks(const fl_draws *draws, fl_vector *starts) {
    int64_t *items = starts->data;
    size_t kept = 1, blocks = FL_VECTOR_COUNT(starts, int64_t) - 1;
    for (size_t i = 1; i < blocks; i++)
        if (draws->starts[items[i]] > draws->starts[items[kept - 1]])
            items[kept++] = items[i];
    items[kept] = items[blocks];
    starts->size = (kept + 1) * sizeof *items;
}

static fl_status group_rows(fl_block_map *map, fl_shuffle_tree *leaf, fl_error *error) {
    FL_TRY(fl_block_map_group(map, leaf, error));
    leaf->storage.is_scattered = false;
    if (!leaf->draws)
        return FL_OK;
    FL_TRY(fl_draws_reorder(leaf->draws, leaf->grouped_rows, &leaf->grouped_draws, error));
    leaf->draws = &leaf->grouped_draws;
    return FL_OK;
}

static fl_status list_block_keys(const fl_block_map *map, fl_shuffle_tree *leaf, fl_error *error) {
    int64_t count = fl_stretch_count(&map->stretches);
    leaf->block_keys = calloc((size_t)count, sizeof *leaf->block_keys);
    if (!leaf->block_keys)
        return FL_OUT_OF_MEMORY(error);
    const int64_t *numbers = map->stretches.block_numbers.data;
    for (int64_t i = 0; i < count; i++)
        leaf->block_keys[i] = ((const fl_stored_block *)map->blocks.data)[numbers[i]].key;
    return FL_OK;
}

/* Makes each of the map's stretches a block of the leaf. */
static fl_status take_blocks(builder *self, branch at, fl_block_map *map, fl_shuffle_tree *leaf,
                             fl_error *error) {
    leaf->storage = (fl_leaf_storage){.first_source = at.first_source,
                                      .sources = at.node->leaves,
                                      .row_bytes = at.node->row_bytes};
    fl_leaf_survey survey = {.leaf = leaf, .pace = at.rate / (double)leaf->whole_rows};
    FL_TRY(fl_leaf_survey_take(&survey, map, error));
    if (self->revises && leaf->storage.is_scattered)
        FL_TRY(group_rows(map, leaf, error));
    leaf->has_window_in_blocks = self->root->phases != NULL;
    if (self->revises && !leaf->draws && !self->root->phases)
        FL_TRY(list_block_keys(map, leaf, error));
    leaf->block_starts = map->stretches.starts;
    map->stretches.starts = (fl_vector){0};
    if (leaf->draws)
        keep_drawn_blocks(leaf->draws, &leaf->block_starts);
    fl_vector_add(&self->surveys, &survey, sizeof survey);
    return fl_vector_check(&self->surveys, error);
}

static fl_status build_leaf(builder *self, branch at, fl_shuffle_tree *leaf, fl_error *error) {
    leaf->draws = at.node->kind == FL_NODE_RESAMPLE ? &at.node->draws : NULL;
    if (leaf->whole_rows == 0 || at.is_stored)
        return FL_OK;
    fl_block_map map = {0};
    fl_status status =
        fl_block_map_init(&map, at.node, leaf->draws ? at.node->ids : leaf->whole_rows, error);
    if (status == FL_OK && fl_stretch_count(&map.stretches) > 0)
        status = take_blocks(self, at, &map, leaf, error);
    fl_block_map_free(&map);
    return status;
}

/* ---- Inner nodes */

static fl_status build_node(builder *self, branch at, fl_shuffle_tree *tree, fl_error *error);

static double rate_of(const fl_portions *portions, int64_t part) {
    return portions->weights ? portions->weights[part] : (double)portions->counts[part];
}

/* A part that varies must shuffle itself, so a shuffle of such a concat is a mix by size. */
static fl_status build_parts(builder *self, branch at, fl_shuffle_tree *tree, fl_error *error) {
    const fl_dataset *node = at.node;
    bool is_concat = node->kind == FL_NODE_CONCAT;
    tree->part_starts = is_concat ? node->first_row : NULL;
    tree->phases = node->phases;
    tree->parts = calloc((size_t)node->child_count, sizeof *tree->parts);
    int64_t *counts = tree->counts = calloc((size_t)node->child_count, sizeof *counts);
    if (!tree->parts || !counts)
        return FL_OUT_OF_MEMORY(error);
    tree->portions = (fl_portions){node->child_count, counts,
                                   node->stop == FL_STOP_LONGEST ? node->weights : NULL};
    double total_rate = 0;
    for (int64_t i = 0; i < node->child_count; i++) {
        counts[i] = fl_clamp(tree->whole_rows - node->first_row[i], 0, node->counts[i]);
        total_rate += rate_of(&tree->portions, i);
    }
    for (int64_t i = 0; i < node->child_count; i++) {
        fl_shuffle_tree *part = &tree->parts[i];
        part->rows = is_concat ? counts[i] : node->children[i]->rows;
        part->first_id = tree->first_id + node->first_id[i];
        part->share = tree->share * (double)counts[i] / (double)fl_max(tree->whole_rows, 1);
        branch below = {node->children[i], at.first_source + node->first_leaf[i],
                        counts[i] > 0 ? at.rate * rate_of(&tree->portions, i) / total_rate : 0,
                        at.is_stored};
        FL_TRY(build_node(self, below, part, error));
    }
    return FL_OK;
}

/* The caller has set the tree's rows, first id and share. A limit cuts a mix or a resample short
 * after its shuffle, and anything else before. */
static fl_status build_node(builder *self, branch at, fl_shuffle_tree *tree, fl_error *error) {
    tree->number = self->nodes++;
    while (at.node->varies && !at.node->counts && at.node->kind != FL_NODE_RESAMPLE) {
        at.is_stored |= at.node->traits.stores_rows;
        at.node = at.node->children[0];
    }
    const fl_dataset *node = at.node;
    tree->whole_rows = node->varies && node->kind != FL_NODE_CONCAT ? node->rows : tree->rows;
    return node->varies && node->counts ? build_parts(self, at, tree, error)
                                        : build_leaf(self, at, tree, error);
}

/* ---- Whole trees */

static void settle_windows(fl_tree_survey survey, bool revises) {
    if (survey.root->phases) {
        fl_tree_survey_keep_apart(survey, revises);
        return;
    }
    fl_tree_survey_find_families(survey);
    if (revises)
        fl_tree_survey_share_window(survey);
}

/* If `needs_revision` is not NULL, it is set to whether the tree follows its blocks badly. */
static fl_status build_tree(const fl_dataset *dataset, bool revises, fl_shuffle_tree *tree,
                            bool *needs_revision, fl_error *error) {
    *tree = (fl_shuffle_tree){.rows = dataset->rows, .share = 1};
    builder self = {.revises = revises, .root = tree};
    fl_status status =
        build_node(&self, (branch){.node = dataset, .rate = (double)dataset->rows}, tree, error);
    fl_tree_survey survey = {tree, self.surveys.data,
                             (int64_t)FL_VECTOR_COUNT(&self.surveys, fl_leaf_survey)};
    if (status == FL_OK && survey.count > 0) {
        settle_windows(survey, revises);
        if (needs_revision)
            *needs_revision = fl_tree_survey_calls_for_revision(
                survey, fl_shuffle_tree_choose_window(tree, dataset->row_bytes));
    }
    fl_vector_free(&self.surveys);
    return status;
}

fl_status fl_dataset_shuffle_tree(const fl_dataset *dataset, fl_shuffle_tree *tree,
                                  fl_error *error) {
    return build_tree(dataset, false, tree, NULL, error);
}

fl_status fl_dataset_shuffle_trees(const fl_dataset *dataset, fl_shuffle_tree *tree,
                                   fl_error *error) {
    bool needs_revision = false;
    FL_TRY(build_tree(dataset, false, tree, &needs_revision, error));
    if (!needs_revision)
        return FL_OK;
    tree->revised = malloc(sizeof *tree->revised);
    return tree->revised ? build_tree(dataset, true, tree->revised, NULL, error)
                         : FL_OUT_OF_MEMORY(error);
}
