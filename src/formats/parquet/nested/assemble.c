/* Assembles a row from the levels and values of its leaves. Every value, null or empty list takes
 * one level from each leaf below it. The first leaf decides the structure, and the others must
 * agree with it. */
#include "base/numbers.h"
#include "formats/arrow/uneven_tensor.h"
#include "formats/parquet/nested/rows.h"

typedef struct assembler {
    const fl_parquet_tree *tree;
    fl_leaf_cursor *cursors;
    fl_nested_builder *builder;
} assembler;

#define DISAGREES(error) FL_BAD_PARQUET(error, "its record of nulls and lists is damaged")

static bool continues_at(const fl_leaf_cursor *at, int repetition) {
    return at->level < at->end && at->block->levels->repetition[at->level] == repetition;
}

static int definition_of(const fl_leaf_cursor *at) {
    return at->block->levels->definition[at->level];
}

/* Passes the levels of a null or of an empty list, all of which must be below `limit`. */
static fl_status pass_gap(const assembler *self, const fl_parquet_node *node, int repetition,
                          int limit, fl_error *error) {
    fl_leaf_cursor *first = self->cursors + node->first_leaf;
    for (fl_leaf_cursor *at = first; at < first + node->leaves; at++) {
        if (!continues_at(at, repetition) ||
            definition_of(at) >= fl_min(limit, at->block->leaf.present_level))
            return DISAGREES(error);
        at->level++;
    }
    return FL_OK;
}

/* Takes `count` values that are not null, and returns their address. */
static const uint8_t *take_values(fl_leaf_cursor *at, int64_t count) {
    size_t first = (size_t)at->value;
    at->level += count;
    at->value += count;
    return at->block->values + first * fl_parquet_value_size(&at->block->leaf);
}

static fl_status add_numbers(const assembler *self, const fl_parquet_node *leaf, fl_item_kind kind,
                             int64_t count, fl_error *error) {
    fl_leaf_cursor *at = &self->cursors[leaf->first_leaf];
    fl_item numbers = {kind, (fl_dtype)at->block->leaf.dtype, count, take_values(at, count)};
    if (leaf->stored_unit != leaf->unit)
        return fl_nested_add_changed(
            self->builder, numbers,
            (fl_number_change){FL_INT64, (fl_time_unit)leaf->stored_unit, (fl_time_unit)leaf->unit},
            error);
    if (kind == FL_ITEM_NUMBERS)
        fl_nested_add_numbers(self->builder, numbers.dtype, numbers.data, count);
    else
        fl_nested_add_number(self->builder, numbers.dtype, numbers.data);
    return FL_OK;
}

static fl_status add_leaf(const assembler *self, const fl_parquet_node *node, fl_error *error) {
    fl_leaf_cursor *at = &self->cursors[node->first_leaf];
    const fl_parquet_leaf *leaf = &at->block->leaf;
    if (definition_of(at) != leaf->present_level)
        return DISAGREES(error);
    if (fl_dtype_is_number((fl_dtype)leaf->dtype))
        return add_numbers(self, node, FL_ITEM_NUMBER, 1, error);
    fl_nested_add_string(self->builder, (fl_dtype)leaf->dtype,
                         *(const fl_bytes *)take_values(at, 1));
    return FL_OK;
}

/* Returns the length of a list that is not empty if it holds only numbers, and otherwise 0. */
static int64_t count_plain_numbers(const fl_leaf_cursor *at, const fl_parquet_node *list) {
    const uint8_t *repetition = at->block->levels->repetition,
                  *definition = at->block->levels->definition;
    int present = at->block->leaf.present_level, item = list->repetition;
    int64_t end = at->level;
    do {
        if (definition[end++] != present)
            return 0;
    } while (end < at->end && repetition[end] == item);
    return end - at->level;
}

static fl_status add_node(const assembler *self, const fl_parquet_node *node, int repetition,
                          fl_error *error);

static fl_status add_children(const assembler *self, const fl_parquet_node *node, int repetition,
                              fl_error *error) {
    for (const fl_parquet_node *child = node + 1; child < node + node->size; child += child->size) {
        if (node->shape == FL_PARQUET_STRUCT)
            fl_nested_add_string(self->builder, FL_TEXT, fl_tree_name(self->tree, child));
        FL_TRY(add_node(self, child, repetition, error));
    }
    return FL_OK;
}

static fl_status add_items(const assembler *self, const fl_parquet_node *node, int repetition,
                           fl_error *error) {
    const fl_leaf_cursor *at = &self->cursors[node->first_leaf];
    bool is_empty = definition_of(at) < node->item_level;
    if (is_empty)
        FL_TRY(pass_gap(self, node, repetition, node->item_level, error));
    if (node->size == 2 && fl_dtype_is_number((fl_dtype)at->block->leaf.dtype)) {
        int64_t count = is_empty ? 0 : count_plain_numbers(at, node);
        if (is_empty || count > 0)
            return add_numbers(self, node + 1, FL_ITEM_NUMBERS, count, error);
    }
    fl_open_item items =
        fl_nested_begin(self->builder, node->shape == FL_PARQUET_MAP ? FL_ITEM_MAP : FL_ITEM_LIST);
    for (; !is_empty && continues_at(at, repetition); repetition = node->repetition)
        FL_TRY(add_children(self, node, repetition, error));
    fl_nested_end(self->builder, items);
    return FL_OK;
}

/* `repetition` is the level with which the node must begin in each of its leaves. Returns FL_END if
 * the builder has failed. */
static fl_status add_node(const assembler *self, const fl_parquet_node *node, int repetition,
                          fl_error *error) {
    const fl_leaf_cursor *at = &self->cursors[node->first_leaf];
    if (fl_nested_has_failed(self->builder))
        return FL_END;
    if (!continues_at(at, repetition))
        return DISAGREES(error);
    if (definition_of(at) < node->present_level) {
        fl_nested_add_null(self->builder);
        return pass_gap(self, node, repetition, node->present_level, error);
    }
    if (node->shape == FL_PARQUET_LEAF)
        return add_leaf(self, node, error);
    if (node->shape != FL_PARQUET_STRUCT)
        return add_items(self, node, repetition, error);
    fl_open_item fields = fl_nested_begin(self->builder, FL_ITEM_STRUCT);
    FL_TRY(add_children(self, node, repetition, error));
    fl_nested_end(self->builder, fields);
    return FL_OK;
}

/* Adds a tensor of fixed shape in the form that a tensor of varying shape has. */
static fl_status add_fixed_tensor(const assembler *self, fl_error *error) {
    const fl_parquet_tensor *tensor = &self->tree->tensor;
    fl_open_item fields = fl_nested_begin(self->builder, FL_ITEM_STRUCT);
    fl_nested_add_string(self->builder, FL_TEXT, fl_bytes_of("shape"));
    fl_nested_add_numbers(self->builder, FL_INT64, tensor->shape, tensor->ndim);
    fl_nested_add_string(self->builder, FL_TEXT, fl_bytes_of("data"));
    FL_TRY(add_node(self, fl_tree_node(self->tree, 0), 0, error));
    fl_nested_end(self->builder, fields);
    return FL_OK;
}

fl_status fl_parquet_assemble(const fl_parquet_tree *tree, const fl_type *type,
                              fl_leaf_cursor *cursors, fl_nested_builder *builder,
                              fl_column *column, int64_t slot, fl_error *error) {
    const assembler self = {tree, cursors, builder};
    fl_status status = tree->tensor.ndim > 0 ? add_fixed_tensor(&self, error)
                                             : add_node(&self, fl_tree_node(tree, 0), 0, error);
    for (int32_t i = 0; status == FL_OK && i < fl_tree_leaves(tree); i++)
        if (cursors[i].level != cursors[i].end)
            status = DISAGREES(error);
    if (status != FL_OK && status != FL_END) {
        fl_nested_builder_free(builder);
        return status;
    }
    if (tree->tensor.is_tensor)
        return fl_uneven_tensor_store(builder, tree->tensor.axis_order, column, slot, error);
    int64_t usual[FL_MAX_DIMS];
    for (int axis = 0; axis < FL_MAX_DIMS; axis++)
        usual[axis] = axis < type->ndim && type->shape[axis] != FL_UNEVEN
                          ? type->shape[axis]
                          : cursors->block->levels->usual_shape[axis];
    return fl_nested_store(builder, usual, column, slot, error);
}
