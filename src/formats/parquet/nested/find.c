/* Finds a file's nested columns. The schema's groups are first turned into one tree of lists,
 * structs and maps, by the rules with which Arrow reads both current and older files. Each nested
 * column is then a part of that tree. */
#include "base/input_limits.h"
#include "column/nested.h"
#include "formats/parquet/schema.h"

/* ---- The tree of the whole schema. schema.c has checked the elements' number and depth. */

typedef struct levels {
    int32_t definition, repetition;
} levels;

typedef struct grower {
    const fl_schema_element *next;
    fl_parquet_tree tree;
    int32_t leaves;
} grower;

static int32_t begin_node(grower *self, fl_node_shape shape, fl_bytes name, levels above) {
    int32_t index = fl_tree_size(&self->tree);
    fl_tree_add(&self->tree,
                (fl_parquet_node){.shape = shape,
                                  .first_leaf = self->leaves,
                                  .present_level = above.definition,
                                  .item_level = above.definition + 1,
                                  .repetition = above.repetition + 1},
                name);
    return index;
}

/* A group without leaves stores nothing, so it is taken out again. */
static void end_node(grower *self, int32_t index) {
    if (self->tree.nodes.failed)
        return;
    fl_parquet_node *node = fl_tree_node(&self->tree, index);
    node->size = fl_tree_size(&self->tree) - index;
    node->leaves = self->leaves - node->first_leaf;
    if (node->leaves == 0)
        self->tree.nodes.size = (size_t)index * sizeof *node;
    else if (node->shape == FL_PARQUET_MAP && node[1].size == node->size - 1)
        node->shape = FL_PARQUET_LIST; /* A map without values is a list of keys. */
}

static levels inside_list(levels above) {
    return (levels){above.definition + 1, above.repetition + 1};
}

static void add_field(grower *self, levels above);

/* Adds the next element, whose own repetition `above` already counts. */
static void add_value(grower *self, levels above) {
    const fl_schema_element *element = self->next++, *child = self->next;
    bool has_items = element->children == 1 && child->repetition == FL_REPEATED;
    bool is_map = has_items && element->meaning == FL_MEANS_MAP &&
                  (child->children == 1 || child->children == 2);
    bool is_list = has_items && element->meaning == FL_MEANS_LIST;
    fl_node_shape shape = is_map ? FL_PARQUET_MAP : is_list ? FL_PARQUET_LIST : FL_PARQUET_STRUCT;
    bool is_leaf = fl_element_is_leaf(element);
    int32_t index = begin_node(self, is_leaf ? FL_PARQUET_LEAF : shape, element->name, above);
    self->leaves += is_leaf;
    if (is_list && (fl_is_item_of_list(element, child) || child[1].repetition == FL_REPEATED)) {
        add_value(self, inside_list(above));
    } else {
        const fl_schema_element *group = is_map || is_list ? self->next++ : element;
        for (int64_t i = 0; i < group->children; i++)
            add_field(self, group == element ? above : inside_list(above));
    }
    end_node(self, index);
}

/* A repeated field that no list or map encloses is a list by itself. */
static void add_field(grower *self, levels above) {
    if (self->next->repetition != FL_REPEATED) {
        above.definition += self->next->repetition != FL_REQUIRED;
        add_value(self, above);
        return;
    }
    int32_t index = begin_node(self, FL_PARQUET_LIST, self->next->name, above);
    add_value(self, inside_list(above));
    end_node(self, index);
}

/* ---- The columns */

typedef struct finder {
    const fl_parquet_tree *schema;
    fl_parquet_footer *footer;
    fl_vector name;
    const fl_parquet_node *lists[FL_MOST_NESTING]; /* those around the current node */
} finder;

static fl_parquet_column *leaf_of(const finder *self, const fl_parquet_node *node) {
    return (fl_parquet_column *)self->footer->columns.data + node->first_leaf;
}

/* The column's tree is `lists` lists around `top`. It has none of the structs between them. */
static fl_status copy_tree(const finder *self, const fl_parquet_node *top, int lists,
                           fl_parquet_tree *tree, fl_error *error) {
    for (int i = 0; i < lists; i++) {
        fl_parquet_node list = *self->lists[i];
        list.size = top->size + lists - i;
        list.first_leaf = 0;
        list.leaves = top->leaves;
        fl_tree_add(tree, list, fl_bytes_of(""));
    }
    for (const fl_parquet_node *node = top; node < top + top->size; node++) {
        fl_parquet_node copy = *node;
        copy.first_leaf -= top->first_leaf;
        fl_tree_add(tree, copy, fl_tree_name(self->schema, node));
    }
    return fl_tree_check(tree, error);
}

static fl_status add_column(finder *self, const fl_parquet_node *top, int lists, fl_type type,
                            bool may_be_tensor, fl_error *error) {
    fl_parquet_nested *column = fl_vector_extend(&self->footer->nested, sizeof *column);
    if (!column)
        return FL_OUT_OF_MEMORY(error);
    *column = (fl_parquet_nested){
        .type = type, .first_leaf = top->first_leaf, .may_be_tensor = may_be_tensor};
    FL_TRY(copy_tree(self, top, lists, &column->tree, error));
    FL_TRY(fl_vector_check(&self->name, error));
    return fl_strings_add(&self->footer->nested_names, self->name.data, error);
}

static bool holds_numbers(const fl_parquet_column *leaf) {
    return fl_dtype_is_number(leaf->type.dtype) && !leaf->leaf.is_typeless;
}

static bool is_list_of_numbers(const finder *self, const fl_parquet_node *node, const char *name) {
    return node->size == 2 && node->shape == FL_PARQUET_LIST &&
           holds_numbers(leaf_of(self, node)) &&
           fl_bytes_are(fl_tree_name(self->schema, node), name);
}

static fl_status add_lists_of_lists(finder *self, const fl_parquet_node *node, int lists,
                                    fl_error *error) {
    const fl_parquet_column *leaf = leaf_of(self, node);
    fl_type type = holds_numbers(leaf) ? leaf->type : (fl_type){.dtype = FL_NESTED};
    return add_column(self, node, lists, fl_type_of_lists(type, lists), false, error);
}

static fl_status find_columns(finder *self, const fl_parquet_node *node, int lists, bool in_struct,
                              fl_error *error);

static fl_status find_in_fields(finder *self, const fl_parquet_node *first,
                                const fl_parquet_node *end, int lists, fl_error *error) {
    size_t prefix = self->name.size;
    for (const fl_parquet_node *field = first; field < end; field += field->size) {
        fl_bytes name = fl_tree_name(self->schema, field);
        self->name.size = prefix;
        fl_vector_print(&self->name, "%s%.*s", prefix > 0 ? "." : "", (int)name.size,
                        (const char *)name.data);
        FL_TRY(find_columns(self, field, lists, lists > 0, error));
    }
    return FL_OK;
}

/* `in_struct` is true below a list of structs, which is a column already. */
static fl_status find_columns(finder *self, const fl_parquet_node *node, int lists, bool in_struct,
                              fl_error *error) {
    static const fl_type nested = {.dtype = FL_NESTED};
    switch (node->shape) {
    case FL_PARQUET_LEAF:
        return leaf_of(self, node)->is_only_nested ? add_lists_of_lists(self, node, lists, error)
                                                   : FL_OK;
    case FL_PARQUET_MAP: return add_column(self, node, lists, nested, false, error);
    case FL_PARQUET_LIST:
        self->lists[lists] = node;
        return find_columns(self, node + 1, lists + 1, in_struct, error);
    default: break;
    }
    if (lists > 0 && !in_struct)
        FL_TRY(add_column(self, node, lists, nested, false, error));
    else if (lists == 0 && node->size == 5 && is_list_of_numbers(self, node + 1, "data") &&
             is_list_of_numbers(self, node + 3, "shape"))
        FL_TRY(add_column(self, node, 0, leaf_of(self, node)->type, true, error));
    return find_in_fields(self, node + 1, node + node->size, lists, error);
}

fl_status fl_parquet_find_nested(const fl_schema_element *root, fl_parquet_footer *footer,
                                 fl_error *error) {
    grower schema = {.next = root + 1};
    for (int64_t i = 0; i < root->children; i++)
        add_field(&schema, (levels){0});
    finder self = {.schema = &schema.tree, .footer = footer};
    fl_status status = fl_tree_check(&schema.tree, error);
    if (status == FL_OK && schema.leaves > 0)
        status = find_in_fields(&self, fl_tree_node(&schema.tree, 0),
                                fl_tree_node(&schema.tree, fl_tree_size(&schema.tree)), 0, error);
    fl_vector_free(&self.name);
    fl_tree_free(&schema.tree);
    return status;
}
