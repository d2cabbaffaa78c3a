#include "formats/parquet/nested/tree.h"

#include "base/input_limits.h"

void fl_tree_add(fl_parquet_tree *tree, fl_parquet_node node, fl_bytes name) {
    tree->names.failed |= tree->names.size + name.size > INT32_MAX;
    node.name = (int32_t)tree->names.size;
    node.name_size = (int32_t)name.size;
    fl_vector_add(&tree->names, name.data, name.size);
    fl_vector_add(&tree->nodes, &node, sizeof node);
}

fl_status fl_tree_check(const fl_parquet_tree *tree, fl_error *error) {
    FL_TRY(fl_vector_check(&tree->nodes, error));
    return fl_vector_check(&tree->names, error);
}

fl_status fl_tree_copy(fl_parquet_tree *to, const fl_parquet_tree *from, fl_error *error) {
    fl_vector_add(&to->nodes, from->nodes.data, from->nodes.size);
    fl_vector_add(&to->names, from->names.data, from->names.size);
    to->tensor = from->tensor;
    return fl_tree_check(to, error);
}

static bool are_equal(const fl_vector *first, const fl_vector *second) {
    return first->size == second->size &&
           (first->size == 0 || memcmp(first->data, second->data, first->size) == 0);
}

bool fl_trees_are_equal(const fl_parquet_tree *first, const fl_parquet_tree *second) {
    return are_equal(&first->nodes, &second->nodes) && are_equal(&first->names, &second->names) &&
           memcmp(&first->tensor, &second->tensor, sizeof first->tensor) == 0;
}

void fl_tree_free(fl_parquet_tree *tree) {
    fl_vector_free(&tree->nodes);
    fl_vector_free(&tree->names);
}

void fl_tree_save(const fl_parquet_tree *tree, fl_vector *out) {
    fl_write_bytes(out, tree->nodes.data, tree->nodes.size);
    fl_write_bytes(out, tree->names.data, tree->names.size);
    fl_write_bytes(out, &tree->tensor, sizeof tree->tensor);
}

/* Checks the node at `index`, which must end before `end` and begin at the leaf `first_leaf`. */
static bool is_sound(const fl_parquet_tree *tree, int32_t index, int32_t end, int32_t first_leaf,
                     int depth) {
    const fl_parquet_node *node = fl_tree_node(tree, index);
    if (depth > 2 * FL_MOST_NESTING || node->size < 1 || node->size > end - index ||
        node->first_leaf != first_leaf || node->name < 0 || node->name_size < 0 ||
        (size_t)node->name + (size_t)node->name_size > tree->names.size || node->stored_unit < 0 ||
        node->stored_unit > node->unit || node->unit > FL_NANOSECONDS)
        return false;
    int32_t children = 0, leaves = 0;
    for (int32_t child = index + 1; child < index + node->size; children++) {
        if (!is_sound(tree, child, index + node->size, first_leaf + leaves, depth + 1))
            return false;
        leaves += fl_tree_node(tree, child)->leaves;
        child += fl_tree_node(tree, child)->size;
    }
    switch (node->shape) {
    case FL_PARQUET_LEAF: return children == 0 && node->leaves == 1;
    case FL_PARQUET_LIST: return children == 1 && node->leaves == leaves;
    case FL_PARQUET_STRUCT: return children > 0 && node->leaves == leaves;
    case FL_PARQUET_MAP: return children == 2 && node->leaves == leaves;
    default: return false;
    }
}

fl_status fl_tree_load(fl_parquet_tree *tree, fl_reader *in, fl_error *error) {
    FL_TRY(fl_read_vector(in, &tree->nodes, error));
    FL_TRY(fl_read_vector(in, &tree->names, error));
    size_t size;
    const void *tensor = fl_read_bytes(in, &size);
    in->failed |= size != sizeof tree->tensor || tree->nodes.size > INT32_MAX;
    FL_TRY(fl_reader_check(in, error));
    memcpy(&tree->tensor, tensor, size);
    in->failed = (uint64_t)tree->tensor.ndim >= FL_MAX_DIMS ||
                 (fl_tree_size(tree) > 0 && !is_sound(tree, 0, fl_tree_size(tree), 0, 0));
    return fl_reader_check(in, error);
}
