/* What concat and mix have in common. */
#include <stdio.h>
#include <stdlib.h>

#include "base/numbers.h"
#include "dataset/time_units.h"

/* A function's lists of dicts are objects, and they may be joined with those that a file holds. */
static bool are_nested_and_objects(const fl_type *first, const fl_type *second) {
    return first->dtype == FL_NESTED && second->dtype == FL_OBJECT;
}

static void unify_pixels(fl_pixel_facts *pixels, const fl_pixel_facts *other) {
    pixels->is_raw |= other->is_raw;
    pixels->is_normalised |= other->is_normalised;
    if (pixels->sampled_channels == 0) {
        pixels->sampled_channels = other->sampled_channels;
        pixels->sampled_channels_last = other->sampled_channels_last;
    }
}

/* Widens `type` to cover `other` too. Returns false if no type can cover both. */
static bool unify(fl_type *type, const fl_type *other) {
    if (are_nested_and_objects(type, other) || are_nested_and_objects(other, type)) {
        *type = (fl_type){.dtype = FL_OBJECT, .may_be_nested = true};
        return true;
    }
    bool both_images = type->layout != FL_LAYOUT_UNKNOWN && other->layout != FL_LAYOUT_UNKNOWN;
    bool both_have_times = type->inner_times != 0 && other->inner_times != 0;
    if (type->dtype != other->dtype || type->ndim != other->ndim ||
        (both_have_times && type->inner_times != other->inner_times) ||
        (both_images && type->layout != other->layout))
        return false;
    for (int i = 0; i < type->ndim; i++)
        if (type->shape[i] != other->shape[i] && type->shape[i] >= 0 && other->shape[i] >= 0)
            return false;
    for (int i = 0; i < type->ndim; i++)
        if (type->shape[i] != other->shape[i])
            type->shape[i] = FL_UNEVEN;
    if (type->layout == FL_LAYOUT_UNKNOWN)
        type->layout = other->layout;
    unify_pixels(&type->pixels, &other->pixels);
    type->even_within_batch = false;
    type->has_filler &=
        other->has_filler && memcmp(&type->filler, &other->filler, sizeof type->filler) == 0;
    type->nullable |= other->nullable;
    type->may_be_nested |= other->may_be_nested;
    type->inner_times |= other->inner_times;
    return true;
}

static bool all_have(const fl_dataset *node, const char *name) {
    for (int64_t i = 0; i < node->child_count; i++)
        if (fl_schema_find(&node->children[i]->schema, name) < 0)
            return false;
    return true;
}

static const fl_type *type_in(const fl_dataset *dataset, const char *name) {
    return fl_schema_type(&dataset->schema, fl_schema_find(&dataset->schema, name));
}

static fl_status cast_child(fl_dataset *node, int64_t index, const char *name, fl_dtype dtype,
                            fl_error *error) {
    char arguments[32];
    snprintf(arguments, sizeof arguments, "{\"dtype\": \"%s\"}", fl_dtype_name(dtype));
    fl_step *step;
    FL_TRY(fl_step_create("Cast", arguments, &step, error));
    fl_dataset *child = node->children[index], *cast;
    fl_status status = fl_dataset_apply(child, step, (fl_names){&name, 1}, name, &cast, error);
    fl_step_release(step);
    FL_TRY(status);
    node->children[index] = cast;
    node->depth = fl_max(node->depth, cast->depth + 1);
    fl_dataset_release(child);
    return FL_OK;
}

static bool all_are_lists_of_lists(const fl_dataset *node, const char *name) {
    for (int64_t i = 0; i < node->child_count; i++) {
        const fl_type *type = type_in(node->children[i], name);
        if (!type->may_be_nested || !fl_dtype_is_number(type->dtype))
            return false;
    }
    return true;
}

/* Returns true if the column is nested in some child and the children's types cannot be joined.
 * Release 0.1.0 left nested columns out, and so joined such datasets. */
static bool is_left_out(const fl_dataset *node, const char *name) {
    bool is_cast = all_are_lists_of_lists(node, name), is_nested = false, agree = true;
    fl_type joined = *type_in(node->children[0], name);
    fl_common_time common = {0};
    for (int64_t i = 0; i < node->child_count; i++) {
        fl_type type = *type_in(node->children[i], name);
        type.dtype = is_cast ? joined.dtype : type.dtype;
        is_nested |= fl_type_is_from_nesting(&type);
        agree = agree && fl_common_time_add(&common, type.time) && unify(&joined, &type);
    }
    return is_nested && !agree;
}

/* Lists of lists are cast to one dtype, as they are between files. */
static fl_status share_dtype_of_lists(fl_dataset *node, const char *name, fl_error *error) {
    if (!all_are_lists_of_lists(node, name))
        return FL_OK;
    fl_dtype dtype = type_in(node->children[0], name)->dtype;
    for (int64_t i = 1; i < node->child_count; i++)
        dtype = fl_dtype_for_both(dtype, type_in(node->children[i], name)->dtype);
    for (int64_t i = 0; i < node->child_count; i++)
        if (type_in(node->children[i], name)->dtype != dtype)
            FL_TRY(cast_child(node, i, name, dtype, error));
    return FL_OK;
}

/* Gives one of the node's columns a type that covers those of all the children. */
static fl_status share_type(fl_dataset *node, int column, fl_error *error) {
    const char *name = fl_schema_name(&node->schema, column);
    fl_type *type = fl_schema_type(&node->schema, column);
    fl_time time = type->time;
    FL_TRY(share_dtype_of_lists(node, name, error));
    for (int64_t i = 0; i < node->child_count; i++) {
        const fl_type *other = type_in(node->children[i], name);
        if (i == 0)
            *type = *other;
        else if (!unify(type, other))
            return FL_REFUSE(error,
                             "column \"%s\" is %s in dataset %lld but %s before it; transform "
                             "them alike or drop the column",
                             name, fl_type_label(other).text, (long long)i,
                             fl_type_label(type).text);
    }
    type->time = time;
    return FL_OK;
}

static fl_status share_columns(fl_dataset *node, fl_error *error) {
    fl_names names = fl_strings_view(&node->children[0]->schema.names);
    for (size_t i = 0; i < names.count; i++)
        if (all_have(node, names.items[i]) && !is_left_out(node, names.items[i]))
            FL_TRY(fl_schema_add(&node->schema, names.items[i], &(fl_type){0}, error));
    if (fl_schema_count(&node->schema) == 0)
        return FL_REFUSE(error, "the datasets have no column in common that can be joined");
    FL_TRY(fl_node_share_times(node, error));
    for (int column = 0; column < fl_schema_count(&node->schema); column++)
        FL_TRY(share_type(node, column, error));
    return FL_OK;
}

static fl_status share_classes(fl_dataset *node, fl_error *error) {
    for (int64_t i = 1; i < node->child_count; i++) {
        fl_names ours = node->classes, theirs = node->children[i]->classes;
        if (ours.count == 0)
            node->classes = theirs;
        if (ours.count == 0 || theirs.count == 0)
            continue;
        size_t label = 0;
        while (label < ours.count && label < theirs.count &&
               strcmp(ours.items[label], theirs.items[label]) == 0)
            label++;
        if (label < ours.count || label < theirs.count)
            return FL_REFUSE(error,
                             "the classes disagree: label %zu is \"%s\" in dataset %lld but \"%s\" "
                             "before it; read them with the same classes=",
                             label, label < theirs.count ? theirs.items[label] : "", (long long)i,
                             label < ours.count ? ours.items[label] : "");
    }
    return FL_OK;
}

fl_status fl_node_join(fl_dataset *node, fl_error *error) {
    node->first_row = calloc((size_t)node->child_count, sizeof *node->first_row);
    node->first_id = calloc((size_t)node->child_count, sizeof *node->first_id);
    node->first_leaf = calloc((size_t)node->child_count, sizeof *node->first_leaf);
    if (!node->first_row || !node->first_id || !node->first_leaf)
        return FL_OUT_OF_MEMORY(error);
    node->rows = node->ids = 0;
    node->identity = 0;
    double bytes = 0;
    for (int64_t i = 0, leaves = 0; i < node->child_count; i++) {
        const fl_dataset *child = node->children[i];
        node->first_row[i] = node->rows;
        node->first_id[i] = node->ids;
        node->first_leaf[i] = leaves;
        node->rows += node->counts[i];
        node->ids += child->ids;
        if (node->rows > FL_HUGE_SIZE || node->ids > FL_HUGE_SIZE)
            return FL_REFUSE(error, "that is too many rows");
        leaves += child->leaves;
        bytes += (double)node->counts[i] * (double)child->row_bytes;
        node->identity = fl_hash(node->identity, child->identity);
    }
    node->row_bytes = (int64_t)(bytes / (double)fl_max(node->rows, 1));
    FL_TRY(share_classes(node, error));
    return share_columns(node, error);
}
