/* A dataset is a tree of immutable, reference-counted nodes, whose leaves are sources. Each verb
 * puts a new node on top, without touching any row. The node's schema is worked out at once, so
 * that mistakes show when the pipeline is built. */
#pragma once

#include "dataset/id_list.h"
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
    FL_NODE_PHASED_MIX,
    FL_NODE_KINDS,
} fl_node_kind;

/* The tree is walked by recursion, so its size is limited. If a dataset appears twice in a tree,
 * its leaves count twice. */
enum { FL_MAX_DEPTH = 2000, FL_MAX_LEAVES = 1 << 20 };

struct fl_dataset {
    fl_references references;
    fl_node_kind kind;
    int64_t rows;
    /* True if the rows depend on the epoch, as they do above a mix or a resample. Rows are then
     * known by their ids, as order/shuffle_tree.h describes. Otherwise a row's id is its number. */
    bool varies;
    /* The number of distinct ids. It equals `rows` unless the rows vary. */
    int64_t ids;
    bool repeats;  /* some row may come more than once in an epoch */
    bool scatters; /* even without a shuffle, some rows do not follow their neighbours */
    bool prefers_blocks;
    bool is_dealt; /* some source below `is_dealt`, and no node has pinned its rows */
    fl_schema schema;
    fl_names classes; /* borrowed from a source or a step */
    /* A hash of which rows there are. Saved states hold it. A step changes it only by pinning rows
     * that were dealt. */
    uint64_t identity;
    /* A hash of the rows and of everything that is done to them. */
    uint64_t fingerprint;
    int64_t row_bytes; /* the average size of a row once it has been read */
    int64_t leaves, depth;
    uint64_t random_steps; /* the most random steps on any path from here to a leaf */

    fl_source *source;
    fl_step *step;
    fl_step_traits traits;
    fl_strings reads;  /* the child's columns that a step reads, or that a projection keeps */
    fl_strings writes; /* the names of the step's results, or of the kept columns */
    fl_id_list *taken; /* the child's ids that a take keeps; NULL if it keeps the first rows */
    /* For each child of a concat or a mix: how many rows it gives, and how many rows, ids and
     * leaves come before it. */
    int64_t *counts, *first_row, *first_id, *first_leaf;
    double *weights; /* of a mix; the largest is 1 */
    fl_stop stop;
    fl_phases *phases; /* of a phased mix, which has neither `weights` nor `stop` */
    fl_draws draws;

    int64_t child_count;
    fl_dataset *children[];
};

/* ---- One constructor for each kind of node */

/* Takes ownership of the source, even on failure. */
FL_CHECKED fl_status fl_dataset_from_source(fl_source *source, fl_dataset **out, fl_error *error);
/* `into` names the result of a one-column step. Steps that name their own results ignore it. */
FL_CHECKED fl_status fl_dataset_apply(fl_dataset *child, fl_step *step, fl_names reads,
                                      const char *into, fl_dataset **out, fl_error *error);
FL_CHECKED fl_status fl_dataset_project(fl_dataset *child, fl_names from, fl_names to,
                                        fl_dataset **out, fl_error *error);
/* These three take ownership of `ids` and `draws`, even on failure. */
FL_CHECKED fl_status fl_dataset_take_list(fl_dataset *child, fl_id_list *ids, fl_dataset **out,
                                          fl_error *error);
FL_CHECKED fl_status fl_dataset_take_ids(fl_dataset *child, int64_t *ids, int64_t count,
                                         fl_dataset **out, fl_error *error);
FL_CHECKED fl_status fl_dataset_draw(fl_dataset *child, fl_draws draws, fl_dataset **out,
                                     fl_error *error);

/* As fl_dataset_transform, but `into` must be given, and the step may be one that needs boxes. */
FL_CHECKED fl_status fl_dataset_add_column_step(fl_dataset *dataset, const char *column,
                                                fl_step *step, const char *into, fl_dataset **out,
                                                fl_error *error);
#define FL_REFUSE_WITHOUT_BOXES(step, error)                                                       \
    FL_REFUSE(error, "%s needs boxes; transform the image, and name their column with boxes=",     \
              (step)->class->name)

/* Returns "COLUMN.bytes" if the schema has that and lacks `column`, and otherwise `column`. Hugging
 * Face stores an image as a struct of its bytes and its path. */
const char *fl_schema_find_bytes(const fl_schema *schema, const char *column);
/* If the dataset has a column "NAME.bytes" and no column "NAME", replaces it with a dataset in
 * which the former is renamed to the latter. NAME is `column`. */
FL_CHECKED fl_status fl_dataset_unwrap_struct(fl_dataset **dataset, const char *column,
                                              fl_error *error);

/* Makes a node over these children. It starts with the first child's rows and classes, and with no
 * columns. Returns NULL if memory runs out. */
fl_dataset *fl_node_create(fl_node_kind kind, fl_dataset *const *children, int64_t count);
/* Completes a concat or a mix whose `counts` are set. It gives the node the columns and classes
 * that its children share, and adds up their rows. */
FL_CHECKED fl_status fl_node_join(fl_dataset *node, fl_error *error);
/* If `status` is FL_OK, completes the node and hands it to `out`. Otherwise releases the node. */
FL_CHECKED fl_status fl_node_publish(fl_dataset *node, fl_status status, fl_dataset **out,
                                     fl_error *error);
/* Writes the node's own data, without its children. If `portable`, the bytes do not depend on where
 * the files lie, and so suit a fingerprint. */
void fl_node_write(const fl_dataset *node, bool portable, fl_vector *out);

/* Returns true if the node has chosen its child's rows by number, or has attached values to their
 * numbers. A number must then stand for the same row in every epoch. */
bool fl_node_pins_rows(const fl_dataset *node);

/* These two embed a dataset in the saved form of a source that is made from it. */
void fl_dataset_write_whole(const fl_dataset *dataset, fl_vector *out);
FL_CHECKED fl_status fl_dataset_read_whole(fl_reader *in, fl_dataset **out, fl_error *error);

/* ---- Rows */

typedef struct fl_location {
    int64_t leaf; /* counted from the left */
    int64_t row;
} fl_location;

/* Follows an id down through `levels` nodes, or to its source if that comes first. */
fl_location fl_dataset_locate(const fl_dataset *dataset, int64_t id, int64_t levels);

/* Replaces each id with its row in the source. The dataset must have only one leaf. */
void fl_dataset_find_rows(const fl_dataset *dataset, int64_t *ids, int64_t count);

/* Gives a dataset whose rows do not vary. If `dataset` varies, the result has the rows that it
 * gives without a shuffle, for seed 0 in epoch 0. Otherwise the result is `dataset` itself. */
FL_CHECKED fl_status fl_dataset_fix(fl_dataset *dataset, fl_dataset **out, fl_error *error);

/* Builds the dataset's original shuffle tree. The tree borrows from the dataset. The caller must
 * free it, even after a failure. */
FL_CHECKED fl_status fl_dataset_shuffle_tree(const fl_dataset *dataset, fl_shuffle_tree *tree,
                                             fl_error *error);
/* The same, and also builds the tree's revision if it needs one. */
FL_CHECKED fl_status fl_dataset_shuffle_trees(const fl_dataset *dataset, fl_shuffle_tree *tree,
                                              fl_error *error);
