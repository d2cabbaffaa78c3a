/* A dataset is a tree of immutable, counted nodes with sources for leaves. Each verb puts a new
 * node on top, so it costs nothing per row, and works out the schema at once, so that mistakes show
 * when the pipeline is built. */
#pragma once

#include "sources/source.h"
#include "steps/step.h"

typedef enum fl_node_kind {
    FL_NODE_SOURCE,
    FL_NODE_STEP,
    FL_NODE_PROJECT, /* select, drop, rename */
    FL_NODE_TAKE,    /* take, limit, split */
    FL_NODE_CONCAT,
} fl_node_kind;

/* The tree is walked by recursion, and a dataset used twice in it counts twice. */
enum { FL_MAX_DEPTH = 2000, FL_MAX_LEAVES = 1 << 20 };

struct fl_dataset {
    fl_references references;
    fl_node_kind kind;
    int64_t rows;
    fl_schema schema;
    fl_names classes;     /* a source's */
    uint64_t identity;    /* of the rows, whatever is done to them; saved states hold it */
    uint64_t fingerprint; /* of the rows and all that is done to them */
    int64_t row_bytes;    /* in storage, on average */
    int64_t leaves, depth;
    uint64_t random_steps; /* the most on any way down from here */

    fl_source *source;
    fl_step *step;
    fl_strings reads;   /* the child's columns that a step reads, or that a projection keeps */
    fl_strings writes;  /* what the step's results, or the kept columns, are called */
    int64_t *taken;     /* the child's rows; NULL for its first ones */
    int64_t *first_row; /* of each child of a concat, and likewise its first leaf */
    int64_t *first_leaf;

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

/* A node over these children, with the first one's rows and classes and no columns; or NULL. */
fl_dataset *fl_node_create(fl_node_kind kind, fl_dataset *const *children, int64_t count);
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

/* Follows a row down through `levels` nodes, or to its source if that comes first. */
fl_location fl_dataset_locate(const fl_dataset *dataset, int64_t row, int64_t levels);

/* The first row of each block, then the number of rows; nothing if no source has blocks. */
FL_CHECKED fl_status fl_dataset_blocks(const fl_dataset *dataset, fl_vector *starts,
                                       fl_error *error);
