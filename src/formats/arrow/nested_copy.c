/* Copies the rows of nested columns from Arrow arrays. */
#include "base/numbers.h"
#include "formats/arrow/nested.h"
#include "formats/arrow/values.h"

/* An empty row takes its inner lengths from the column's first lists. This many are compared. */
enum { LISTS_COMPARED = 256 };

/* Returns the items of the list or the entries of the map at `index`, which includes the array's
 * offset. */
static fl_arrow_items items_of(const fl_arrow_node *node, const struct ArrowArray *array,
                               int64_t index) {
    const struct ArrowArray *child = array->children[0];
    if (node->shape == FL_ARROW_NODE_FIXED_LIST)
        return (fl_arrow_items){child, child->offset + index * node->number, node->number};
    int64_t first = fl_arrow_integer_at(array->buffers[1], node->number, index);
    int64_t count = node->shape == FL_ARROW_NODE_LIST_VIEW
                        ? fl_arrow_integer_at(array->buffers[2], node->number, index)
                        : fl_arrow_integer_at(array->buffers[1], node->number, index + 1) - first;
    return (fl_arrow_items){child, child->offset + first, count};
}

/* ---- The survey */

/* Returns the length that the first lists share, 0 if they differ, or FL_UNEVEN if there is no
 * list. */
static int64_t find_usual_length(const fl_arrow_node *node, const struct ArrowArray *array) {
    int64_t usual = FL_UNEVEN;
    for (int64_t i = array->offset; i < array->offset + fl_min(array->length, LISTS_COMPARED);
         i++) {
        if (fl_arrow_is_null(array, i))
            continue;
        int64_t length = items_of(node, array, i).count;
        usual = usual == FL_UNEVEN || usual == length ? length : 0;
    }
    return usual;
}

/* Fills in the usual lengths that are still unknown. Returns true if the batch may have a null. */
static bool survey_batch(fl_arrow_tree *tree, const struct ArrowArray *array) {
    bool has_nulls = false;
    int64_t *usual = tree->usual_shape;
    for (const fl_arrow_node *node = tree->nodes.data;; node++) {
        has_nulls |= fl_arrow_may_have_nulls(array);
        if (node->shape != FL_ARROW_NODE_FIELD && !fl_arrow_is_list(node->shape))
            return has_nulls;
        if (fl_arrow_is_list(node->shape)) {
            *usual = *usual == FL_UNEVEN ? find_usual_length(node, array) : *usual;
            usual++;
        }
        array = array->children[node->shape == FL_ARROW_NODE_FIELD ? node->number : 0];
    }
}

void fl_arrow_survey_nested(fl_arrow_column *column, const struct ArrowArray *batches,
                            int64_t count) {
    fl_type *type = &column->type;
    if (!fl_dtype_is_number(type->dtype))
        return;
    memcpy(column->tree->usual_shape, type->shape, sizeof type->shape);
    bool has_nulls = false;
    for (int64_t i = 0; i < count; i++)
        has_nulls |= survey_batch(column->tree, &batches[i]);
    if (has_nulls && fl_type_is_fixed(type))
        type->shape[0] = FL_UNEVEN;
    type->may_be_nested = true;
}

/* ---- Copying */

typedef struct copier {
    const fl_arrow_tree *tree;
    fl_nested_builder builder;
} copier;

static fl_status add_value(copier *self, const fl_arrow_column *values, fl_arrow_items at,
                           fl_error *error) {
    fl_arrow_items item = fl_arrow_find_item(values, at, 0);
    if (!item.array) {
        fl_nested_add_null(&self->builder);
    } else if (fl_dtype_is_number(values->type.dtype)) {
        int64_t number;
        FL_TRY(fl_arrow_read_number(values, item, &number, error));
        fl_nested_add_number(&self->builder, values->type.dtype, &number);
    } else {
        fl_nested_add_string(&self->builder, values->type.dtype, fl_arrow_string_at(values, item));
    }
    return FL_OK;
}

static bool are_plain_numbers(const fl_arrow_node *node, fl_arrow_items items) {
    if (node->shape != FL_ARROW_NODE_VALUE || node->values.layout != FL_ARROW_NUMBERS ||
        node->values.has_dictionary || items.count == 0)
        return false;
    for (int64_t i = 0; fl_arrow_may_have_nulls(items.array) && i < items.count; i++)
        if (fl_arrow_is_null(items.array, items.first + i))
            return false;
    return true;
}

static fl_status add_node(copier *self, const fl_arrow_node *node, const struct ArrowArray *array,
                          int64_t index, fl_error *error);

/* Adds the fields of a struct, or the key and the value of a map's entry. */
static fl_status add_children(copier *self, const fl_arrow_node *node,
                              const struct ArrowArray *array, int64_t index, fl_error *error) {
    const fl_arrow_node *root = self->tree->nodes.data, *child = node + 1;
    fl_names names = fl_strings_view(&self->tree->names);
    for (int64_t i = 0; child < node + node->size; child += child->size, i++) {
        if (node->shape == FL_ARROW_NODE_STRUCT)
            fl_nested_add_string(&self->builder, FL_TEXT, fl_bytes_of(names.items[child - root]));
        FL_TRY(
            add_node(self, child, array->children[i], array->children[i]->offset + index, error));
    }
    return FL_OK;
}

static fl_status add_items(copier *self, const fl_arrow_node *node, fl_arrow_items items,
                           fl_error *error) {
    bool is_map = node->shape == FL_ARROW_NODE_MAP;
    if (!is_map && are_plain_numbers(node + 1, items)) {
        const fl_arrow_column *values = &node[1].values;
        fl_nested_add_numbers(
            &self->builder, values->type.dtype,
            (const uint8_t *)items.array->buffers[1] + items.first * values->width, items.count);
        return FL_OK;
    }
    fl_open_item open = fl_nested_begin(&self->builder, is_map ? FL_ITEM_MAP : FL_ITEM_LIST);
    for (int64_t i = 0; i < items.count && !fl_nested_has_failed(&self->builder); i++)
        FL_TRY(is_map ? add_children(self, node, items.array, items.first + i, error)
                      : add_node(self, node + 1, items.array, items.first + i, error));
    fl_nested_end(&self->builder, open);
    return FL_OK;
}

/* `index` includes the array's offset. */
static fl_status add_node(copier *self, const fl_arrow_node *node, const struct ArrowArray *array,
                          int64_t index, fl_error *error) {
    if (node->shape == FL_ARROW_NODE_VALUE)
        return add_value(self, &node->values, (fl_arrow_items){array, index, 1}, error);
    if (fl_arrow_is_null(array, index)) {
        fl_nested_add_null(&self->builder);
        return FL_OK;
    }
    if (node->shape == FL_ARROW_NODE_FIELD) {
        const struct ArrowArray *field = array->children[node->number];
        return add_node(self, node + 1, field, field->offset + index, error);
    }
    if (node->shape != FL_ARROW_NODE_STRUCT)
        return add_items(self, node, items_of(node, array, index), error);
    fl_open_item fields = fl_nested_begin(&self->builder, FL_ITEM_STRUCT);
    FL_TRY(add_children(self, node, array, index, error));
    fl_nested_end(&self->builder, fields);
    return FL_OK;
}

fl_status fl_arrow_copy_nested(const fl_arrow_column *column,
                               const struct ArrowArray *const *batches, const int64_t *rows,
                               fl_column *out, fl_slots tile, fl_error *error) {
    const fl_arrow_tree *tree = column->tree;
    copier self = {.tree = tree};
    fl_status status = FL_OK;
    for (int64_t i = 0; i < tile.count && status == FL_OK; i++) {
        status = add_node(&self, tree->nodes.data, batches[i], batches[i]->offset + rows[i], error);
        if (status == FL_OK && tree->is_tensor)
            status = fl_uneven_tensor_store(&self.builder, column->axis_order, out, tile.items[i],
                                            error);
        else if (status == FL_OK)
            status = fl_nested_store(&self.builder, tree->usual_shape, out, tile.items[i], error);
    }
    fl_nested_builder_free(&self.builder);
    return status;
}
