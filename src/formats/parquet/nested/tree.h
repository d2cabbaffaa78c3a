/* A nested column is one whose rows are more than a single value or a single list: lists of lists,
 * lists of structs, maps, and tensors of varying shape. Parquet stores it as one or more leaves,
 * whose repetition and definition levels record the structure. A tree says what those levels mean.
 *
 * find.c makes the trees of a file, levels.c decodes a leaf, and assemble.c builds a row. */
#pragma once

#include "formats/arrow/tensor.h"

typedef enum fl_node_shape {
    FL_PARQUET_LEAF,
    FL_PARQUET_LIST,   /* its one child is the item */
    FL_PARQUET_STRUCT, /* its children are the fields */
    FL_PARQUET_MAP,    /* its two children are the key and the value */
} fl_node_shape;

/* A node is followed by its descendants. Saved datasets hold this struct's bytes. */
typedef struct fl_parquet_node {
    int32_t shape;              /* an fl_node_shape */
    int32_t size;               /* the number of nodes, with this one and all its descendants */
    int32_t first_leaf, leaves; /* the leaves at or below it, counted within the tree */
    int32_t present_level;      /* the lowest definition level at which it is not null */
    int32_t item_level;         /* for a list or a map, the lowest at which it is not empty */
    int32_t repetition;         /* for a list or a map, the level of each item but the first */
    int32_t name, name_size;    /* for a struct's field, where its name is in `names` */
    int32_t stored_unit, unit;  /* for a leaf of times, its fl_time_unit in the file and in rows */
} fl_parquet_node;

/* Saved datasets hold this struct's bytes. */
typedef struct fl_parquet_tensor {
    int64_t is_tensor;
    fl_axis_order axis_order;
    /* If `ndim` is 0, the tree is a struct of `data` and `shape`. Otherwise it is one list, which
     * holds a tensor of this shape in every row. */
    int64_t ndim, shape[FL_MAX_DIMS];
} fl_parquet_tensor;

/* A zeroed tree is empty, and stands for a column of nulls. */
typedef struct fl_parquet_tree {
    fl_vector nodes; /* of fl_parquet_node */
    fl_vector names;
    fl_parquet_tensor tensor;
} fl_parquet_tree;

static inline int32_t fl_tree_size(const fl_parquet_tree *tree) {
    return (int32_t)FL_VECTOR_COUNT(&tree->nodes, fl_parquet_node);
}

static inline fl_parquet_node *fl_tree_node(const fl_parquet_tree *tree, int32_t index) {
    return (fl_parquet_node *)tree->nodes.data + index;
}

static inline int32_t fl_tree_leaves(const fl_parquet_tree *tree) {
    return fl_tree_size(tree) > 0 ? fl_tree_node(tree, 0)->leaves : 0;
}

static inline fl_bytes fl_tree_name(const fl_parquet_tree *tree, const fl_parquet_node *node) {
    return node->name_size > 0
               ? (fl_bytes){(const uint8_t *)tree->names.data + node->name, (size_t)node->name_size}
               : fl_bytes_of("");
}

/* Appends a node, and gives it a copy of `name`. Check the tree afterwards. */
void fl_tree_add(fl_parquet_tree *tree, fl_parquet_node node, fl_bytes name);
FL_CHECKED fl_status fl_tree_check(const fl_parquet_tree *tree, fl_error *error);
/* `to` must be zeroed, and the caller must free it even on failure. */
FL_CHECKED fl_status fl_tree_copy(fl_parquet_tree *to, const fl_parquet_tree *from,
                                  fl_error *error);
bool fl_trees_are_equal(const fl_parquet_tree *first, const fl_parquet_tree *second);
void fl_tree_free(fl_parquet_tree *tree);

void fl_tree_save(const fl_parquet_tree *tree, fl_vector *out);
/* Fails the reader unless the tree is well formed. The caller must free the tree even then. */
FL_CHECKED fl_status fl_tree_load(fl_parquet_tree *tree, fl_reader *in, fl_error *error);

/* One of a file's nested columns. */
typedef struct fl_parquet_nested {
    fl_parquet_tree tree;
    fl_type type;
    int64_t first_leaf; /* where the tree's leaves begin among the file's */
    /* True for a struct of `data` and `shape`. It is a column only if the Arrow schema then shows
     * it to be a tensor. */
    bool may_be_tensor;
} fl_parquet_nested;
