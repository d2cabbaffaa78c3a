/* A dataset is a tree of immutable, counted nodes with sources for leaves. Each verb puts a new
 * node on top, so it costs nothing per row, and works out the schema at once, so that mistakes show
 * when the pipeline is built. */
#pragma once

#include "order/shuffle_tree.h"
#include "sources/source.h"
#include "steps/step.h"

typedef enum fl_node_kind {
    FL_NODE_SOURCE,
    FL_NODE_STEP,
    FL_NODE_PROJECT, /* select, drop, rename */
    FL_NODE_TAKE,    /* take, limit, split */
    FL_NODE_CONCAT,
    FL_NODE_MIX,
    FL_NODE_RESAMPLE,
    FL_NODE_KINDS,
} fl_node_kind;

/* The tree is walked by recursion, and a dataset used twice in it counts twice. */
enum { FL_MAX_DEPTH = 2000, FL_MAX_LEAVES = 1 << 20 };

struct fl_dataset {
    fl_references references;
    fl_node_kind kind;
    int64_t rows;
    /* Over a mix or a resample, which rows come depends on the epoch. They are then told apart by
     * their ids, as order/shuffle_tree.h describes; elsewhere a row's id is its number. */
    bool varies;
    int64_t ids;
    bool repeats;  /* some row may come more than once in an epoch */
    bool scatters; /* even without a shuffle, some rows do not follow their neighbours */
    bool prefers_blocks;
    fl_schema schema;
    fl_names classes;     /* a source's */
    uint64_t identity;    /* of the rows, whatever is done to them; saved states hold it */
    uint64_t fingerprint; /* of the rows and all that is done to them */
    int64_t row_bytes;    /* once read, on average */
    int64_t leaves, depth;
    uint64_t random_steps; /* the most on any way down from here */

    fl_source *source;
    fl_step *step;
    fl_step_traits traits;
    fl_strings reads;  /* the child's columns that a step reads, or that a projection keeps */
    fl_strings writes; /* what the step's results, or the kept columns, are called */
    int64_t *taken;    /* the child's ids; NULL for its first rows */
    /* Of each child of a concat or a mix: the rows that it gives, and what comes before it. */
    int64_t *counts, *first_row, *first_id, *first_leaf;
    double *weights; /* of a mix; the largest is 1 */
    fl_stop stop;
    fl_draws draws;

    int64_t child_count;
    fl_dataset *children[];
};

/* ---- One constructor for each kind of node */

/* Takes the source, on failure too. */
FL_CHECKED fl_status fl_dataset_from_source(fl_source *source, fl_dataset **out, fl_error *error);
/* `into` names the result of a step that has no `results` of its own. */
FL_CHECKED fl_status fl_dataset_apply(fl_dataset *child, fl_step *step, fl_names reads,
                                      const char *into, fl_dataset **out, fl_error *error);
FL_CHECKED fl_status fl_dataset_project(fl_dataset *child, fl_names from, fl_names to,
                                        fl_dataset **out, fl_error *error);
/* These two take `ids` and `draws`, on failure too. */
FL_CHECKED fl_status fl_dataset_take_ids(fl_dataset *child, int64_t *ids, int64_t count,
                                         fl_dataset **out, fl_error *error);
FL_CHECKED fl_status fl_dataset_draw(fl_dataset *child, fl_draws draws, fl_dataset **out,
                                     fl_error *error);
/* Of datasets that have their column FL_TAG_COLUMN already. */
FL_CHECKED fl_status fl_mix_tagged(fl_dataset *const *datasets, const double *weights, size_t count,
                                   fl_stop stop, fl_dataset **out, fl_error *error);

/* If it has "column.bytes" and no "column", replaces it with one where that is so called. */
FL_CHECKED fl_status fl_dataset_unwrap_struct(fl_dataset **dataset, const char *column,
                                              fl_error *error);

/* A node over these children, with the first one's rows and classes and no columns; or NULL. */
fl_dataset *fl_node_create(fl_node_kind kind, fl_dataset *const *children, int64_t count);
/* Gives a node the columns and classes that its children share, and its `counts` of their rows. */
FL_CHECKED fl_status fl_node_join(fl_dataset *node, fl_error *error);
/* Completes a node and hands it to `out` if `status` is FL_OK, and releases it if not. */
FL_CHECKED fl_status fl_node_publish(fl_dataset *node, fl_status status, fl_dataset **out,
                                     fl_error *error);
/* What the node adds to its children. When `portable`, it is the same wherever the files lie. */
void fl_node_write(const fl_dataset *node, bool portable, fl_vector *out);

/* ---- Rows */

typedef struct fl_location {
    int64_t leaf; /* counted from the left */
    int64_t row;
} fl_location;

/* Follows an id down through `levels` nodes, or to its source if that comes first. */
fl_location fl_dataset_locate(const fl_dataset *dataset, int64_t id, int64_t levels);

/* The dataset, or if it varies, the rows that it has without a shuffle, for seed 0 in epoch 0. */
FL_CHECKED fl_status fl_dataset_fix(fl_dataset *dataset, fl_dataset **out, fl_error *error);

/* It borrows from the dataset, and must be freed on failure too. */
FL_CHECKED fl_status fl_dataset_shuffle_tree(const fl_dataset *dataset, fl_shuffle_tree *tree,
                                             fl_error *error);
