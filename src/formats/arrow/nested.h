/* Arrow's nested columns: lists of lists, lists of structs, maps, and tensors of varying shape.
 * They get the names and types that they would have in Parquet. nested_columns.c finds them in a
 * schema, and nested_copy.c reads their rows. */
#pragma once

#include "formats/arrow/arrow.h"
#include "formats/arrow/uneven_tensor.h"

typedef enum fl_arrow_shape {
    FL_ARROW_NODE_VALUE,
    FL_ARROW_NODE_FIELD, /* a struct of which only the field `number` is read */
    FL_ARROW_NODE_STRUCT,
    FL_ARROW_NODE_MAP,        /* its children are the key and the value */
    FL_ARROW_NODE_LIST,       /* `number` is the bytes in each offset */
    FL_ARROW_NODE_LIST_VIEW,  /* likewise */
    FL_ARROW_NODE_FIXED_LIST, /* `number` is the length */
} fl_arrow_shape;

/* A node is followed by its descendants. */
typedef struct fl_arrow_node {
    fl_arrow_shape shape;
    int64_t number;
    int64_t size;           /* the number of nodes, with this one and all its descendants */
    fl_arrow_column values; /* how a value is stored */
} fl_arrow_node;

static inline bool fl_arrow_is_list(fl_arrow_shape shape) { return shape >= FL_ARROW_NODE_LIST; }

/* The way from a record batch down to every value of one column. */
typedef struct fl_arrow_tree {
    fl_vector nodes;  /* of fl_arrow_node */
    fl_strings names; /* for each node, the name of its field */
    bool is_tensor;
    int64_t usual_shape[FL_MAX_DIMS]; /* as for fl_nested_store */
} fl_arrow_tree;

void fl_arrow_tree_destroy(fl_arrow_tree *tree);

/* ---- Finding columns */

/* The columns that have been found so far in a schema. */
typedef struct fl_arrow_finder {
    fl_strings *names;
    fl_vector *columns;
    fl_vector name; /* the dotted name of the current field */
} fl_arrow_finder;

/* Each of these takes a field, and a column whose first `levels` lead to that field. */

/* Adds the columns for a field that is not flat, or warns that it cannot be read. */
FL_CHECKED fl_status fl_arrow_add_nested(fl_arrow_finder *finder, const fl_arrow_column *path,
                                         const struct ArrowSchema *field, fl_error *error);
/* Adds a column for a struct if it is a tensor of varying shape. */
FL_CHECKED fl_status fl_arrow_add_tensor(fl_arrow_finder *finder, const fl_arrow_column *path,
                                         const struct ArrowSchema *field, fl_error *error);
/* Gives a tree to a list of fixed-size lists, so that a null inside a row is kept. */
FL_CHECKED fl_status fl_arrow_add_tree(fl_arrow_column *column, const struct ArrowSchema *field,
                                       fl_error *error);

/* These two are in columns.c. The first returns false if the values are of an unknown type. */
bool fl_arrow_describe_values(const struct ArrowSchema *field, fl_arrow_column *column);
fl_arrow_extension fl_arrow_extension_of(const struct ArrowSchema *field);

/* ---- Rows */

/* Settles the type and the usual shape of a column that has a tree, from all its batches. */
void fl_arrow_survey_nested(fl_arrow_column *column, const struct ArrowArray *batches,
                            int64_t count);
/* Like fl_arrow_copy, for a column that has a tree. Tensors are put in C order. */
FL_CHECKED fl_status fl_arrow_copy_nested(const fl_arrow_column *column,
                                          const struct ArrowArray *const *batches,
                                          const int64_t *rows, fl_column *out, fl_slots tile,
                                          fl_error *error);
