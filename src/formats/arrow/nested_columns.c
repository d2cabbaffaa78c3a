/* Finds the nested columns of an Arrow schema, and makes their trees. */
#include <stdlib.h>

#include "base/input_limits.h"
#include "base/threads/cancel_scope.h"
#include "formats/arrow/nested.h"

/* ---- Trees */

void fl_arrow_tree_destroy(fl_arrow_tree *tree) {
    if (!tree)
        return;
    fl_vector_free(&tree->nodes);
    fl_strings_free(&tree->names);
    free(tree);
}

static fl_arrow_node node_for(const struct ArrowSchema *field) {
    const char *format = field->format;
    if (strcmp(format, "+s") == 0 || strcmp(format, "+m") == 0)
        return (fl_arrow_node){format[1] == 's' ? FL_ARROW_NODE_STRUCT : FL_ARROW_NODE_MAP, 4};
    if (strcmp(format, "+l") == 0 || strcmp(format, "+L") == 0)
        return (fl_arrow_node){FL_ARROW_NODE_LIST, format[1] == 'l' ? 4 : 8};
    if (strcmp(format, "+vl") == 0 || strcmp(format, "+vL") == 0)
        return (fl_arrow_node){FL_ARROW_NODE_LIST_VIEW, format[2] == 'l' ? 4 : 8};
    if (strncmp(format, "+w:", 3) == 0)
        return (fl_arrow_node){FL_ARROW_NODE_FIXED_LIST, strtol(format + 3, NULL, 10)};
    return (fl_arrow_node){FL_ARROW_NODE_VALUE};
}

static int64_t node_count(const fl_arrow_tree *tree) {
    return (int64_t)FL_VECTOR_COUNT(&tree->nodes, fl_arrow_node);
}

static fl_status add_node(fl_arrow_tree *tree, const fl_arrow_node *node, const char *name,
                          fl_error *error) {
    fl_vector_add(&tree->nodes, node, sizeof *node);
    FL_TRY(fl_vector_check(&tree->nodes, error));
    return fl_strings_add(&tree->names, name ? name : "", error);
}

/* Returns FL_DECLINED if the field has values of an unknown type. */
static fl_status add_subtree(fl_arrow_tree *tree, const struct ArrowSchema *field,
                             fl_error *error) {
    int64_t index = node_count(tree);
    fl_arrow_node node = node_for(field);
    if (node.shape == FL_ARROW_NODE_VALUE && !fl_arrow_describe_values(field, &node.values))
        return FL_DECLINED;
    FL_TRY(add_node(tree, &node, field->name, error));
    const struct ArrowSchema *parent = node.shape == FL_ARROW_NODE_MAP ? field->children[0] : field;
    for (int64_t i = 0; i < parent->n_children; i++)
        FL_TRY(add_subtree(tree, parent->children[i], error));
    ((fl_arrow_node *)tree->nodes.data)[index].size = node_count(tree) - index;
    return FL_OK;
}

/* The lists and structs between a column's `levels` and the current field, outermost first. */
typedef struct descent {
    struct {
        const struct ArrowSchema *field;
        int64_t child;
    } steps[FL_MOST_NESTING];
    int count, lists;
    bool in_struct; /* true below a list of structs, which is a column already */
} descent;

static fl_status fill_tree(fl_arrow_tree *tree, const fl_arrow_column *path, const descent *way,
                           const struct ArrowSchema *field, fl_error *error) {
    for (int i = 0; i < path->depth && path->levels[i].kind == FL_ARROW_FIELD; i++)
        FL_TRY(add_node(tree, &(fl_arrow_node){FL_ARROW_NODE_FIELD, path->levels[i].number}, "",
                        error));
    for (int i = 0; way && i < way->count; i++) {
        fl_arrow_node node = node_for(way->steps[i].field);
        if (node.shape == FL_ARROW_NODE_STRUCT)
            node = (fl_arrow_node){FL_ARROW_NODE_FIELD, way->steps[i].child};
        FL_TRY(add_node(tree, &node, "", error));
    }
    int64_t outer = node_count(tree);
    FL_TRY(add_subtree(tree, field, error));
    for (int64_t i = 0; i < outer; i++)
        ((fl_arrow_node *)tree->nodes.data)[i].size = node_count(tree) - i;
    return FL_OK;
}

/* `way` may be NULL. */
static fl_status make_tree(const fl_arrow_column *path, const descent *way,
                           const struct ArrowSchema *field, fl_arrow_tree **out, fl_error *error) {
    fl_arrow_tree *tree = calloc(1, sizeof *tree);
    fl_status status = tree ? fill_tree(tree, path, way, field, error) : FL_OUT_OF_MEMORY(error);
    if (status == FL_OK)
        *out = tree;
    else
        fl_arrow_tree_destroy(tree);
    return status;
}

fl_status fl_arrow_add_tree(fl_arrow_column *column, const struct ArrowSchema *field,
                            fl_error *error) {
    return make_tree(column, NULL, field, &column->tree, error);
}

/* ---- Columns */

static fl_status add_column(fl_arrow_finder *finder, const fl_arrow_column *path,
                            const descent *way, const struct ArrowSchema *field,
                            fl_arrow_column column, fl_error *error) {
    FL_TRY(fl_vector_check(&finder->name, error));
    column.is_only_nested = true;
    fl_status status = make_tree(path, way, field, &column.tree, error);
    if (status == FL_DECLINED)
        fl_warn("column \"%s\" was left out, since it holds a union, an interval or another type "
                "that cannot be read; cast it, or leave it out of the table",
                (const char *)finder->name.data);
    if (status != FL_OK)
        return status == FL_DECLINED ? FL_OK : status;
    column.tree->is_tensor =
        fl_dtype_is_number(column.type.dtype) && node_for(field).shape == FL_ARROW_NODE_STRUCT;
    const fl_arrow_node *nodes = column.tree->nodes.data;
    for (int64_t i = 0; column.type.dtype == FL_NESTED && i < node_count(column.tree); i++)
        column.type.inner_times =
            fl_inner_times_add(column.type.inner_times, nodes[i].values.type.time);
    fl_vector_add(finder->columns, &column, sizeof column);
    if (finder->columns->failed)
        fl_arrow_tree_destroy(column.tree);
    FL_TRY(fl_vector_check(finder->columns, error));
    return fl_strings_add(finder->names, finder->name.data, error);
}

static fl_status find_type(const descent *way, const struct ArrowSchema *field, fl_type *type,
                           fl_error *error) {
    fl_arrow_column item = {0};
    *type = (fl_type){.dtype = FL_NESTED};
    if (!fl_arrow_describe_values(field, &item) || item.layout == FL_ARROW_NULLS || way->lists == 0)
        return FL_OK;
    bool is_list_of_strings = way->lists == 1 && !fl_dtype_is_number(item.type.dtype);
    *type = is_list_of_strings ? (fl_type){item.type.dtype, 1, {FL_UNEVEN}}
                               : fl_type_of_lists(item.type, way->lists);
    for (int i = 0, axis = 0; fl_dtype_is_number(type->dtype) && i < way->count; i++) {
        fl_arrow_node node = node_for(way->steps[i].field);
        if (node.shape == FL_ARROW_NODE_FIXED_LIST)
            type->shape[axis] = node.number;
        FL_TRY(fl_apply_hugging_face_shape(fl_arrow_extension_of(way->steps[i].field), axis, type,
                                           error));
        axis += fl_arrow_is_list(node.shape);
    }
    return FL_OK;
}

static fl_status find_columns(fl_arrow_finder *finder, const fl_arrow_column *path, descent *way,
                              const struct ArrowSchema *field, fl_error *error) {
    fl_arrow_shape shape = node_for(field).shape;
    bool is_list = fl_arrow_is_list(shape), is_struct = shape == FL_ARROW_NODE_STRUCT;
    bool in_struct = way->in_struct;
    if (!is_list && !(is_struct && in_struct)) {
        fl_arrow_column column = {0};
        FL_TRY(find_type(way, field, &column.type, error));
        FL_TRY(add_column(finder, path, way, field, column, error));
    }
    size_t prefix = finder->name.size;
    for (int64_t i = 0; (is_list || (is_struct && way->lists > 0)) && i < field->n_children; i++) {
        const struct ArrowSchema *child = field->children[i];
        finder->name.size = prefix;
        if (is_struct)
            fl_vector_print(&finder->name, ".%s", child->name ? child->name : "");
        way->steps[way->count].field = field;
        way->steps[way->count++].child = i;
        way->lists += is_list;
        way->in_struct = in_struct || is_struct;
        FL_TRY(find_columns(finder, path, way, child, error));
        way->count--;
        way->lists -= is_list;
    }
    return FL_OK;
}

static bool is_deeper_than(const struct ArrowSchema *field, int64_t levels) {
    for (int64_t i = 0; levels > 0 && i < field->n_children; i++)
        if (is_deeper_than(field->children[i], levels - 1))
            return true;
    return levels <= 0;
}

fl_status fl_arrow_add_nested(fl_arrow_finder *finder, const fl_arrow_column *path,
                              const struct ArrowSchema *field, fl_error *error) {
    fl_error reason;
    if (is_deeper_than(field, fl_limit_value(FL_LIMIT_NESTING)) &&
        fl_limit_check(FL_LIMIT_NESTING, INT64_MAX, "its nesting", &reason) != FL_OK) {
        fl_warn("column \"%s\" was left out, since %s", (const char *)finder->name.data,
                reason.message);
        return FL_OK;
    }
    return find_columns(finder, path, &(descent){0}, field, error);
}

static bool describe_list_of_numbers(const struct ArrowSchema *field, const char *name,
                                     fl_arrow_column *item) {
    return field->name && strcmp(field->name, name) == 0 &&
           fl_arrow_is_list(node_for(field).shape) &&
           fl_arrow_describe_values(field->children[0], item) &&
           fl_dtype_is_number(item->type.dtype);
}

fl_status fl_arrow_add_tensor(fl_arrow_finder *finder, const fl_arrow_column *path,
                              const struct ArrowSchema *field, fl_error *error) {
    fl_arrow_column item = {0};
    if (field->n_children != 2 || !describe_list_of_numbers(field->children[0], "data", &item) ||
        !describe_list_of_numbers(field->children[1], "shape", &(fl_arrow_column){0}))
        return FL_OK;
    fl_arrow_node shape = node_for(field->children[1]);
    fl_arrow_column column = {.type = item.type};
    fl_status status =
        fl_uneven_tensor_shape(fl_arrow_extension_of(field),
                               shape.shape == FL_ARROW_NODE_FIXED_LIST ? shape.number : FL_UNEVEN,
                               &column.type, &column.axis_order, error);
    if (status != FL_OK)
        return status == FL_DECLINED ? FL_OK : status;
    return add_column(finder, path, NULL, field, column, error);
}
