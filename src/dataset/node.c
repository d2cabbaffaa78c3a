/* What all nodes have in common, and the leaves. */
#include <stdlib.h>

#include "base/numbers.h"
#include "dataset/dataset.h"
#include "feedline_front.h"
#include "order/split.h"

fl_dataset *fl_dataset_retain(fl_dataset *dataset) {
    fl_reference_add(&dataset->references);
    return dataset;
}

void fl_dataset_release(fl_dataset *dataset) {
    if (!dataset || !fl_reference_drop(&dataset->references))
        return;
    for (int64_t i = 0; i < dataset->child_count; i++)
        fl_dataset_release(dataset->children[i]);
    fl_schema_free(&dataset->schema);
    fl_source_destroy(dataset->source);
    fl_step_release(dataset->step);
    fl_strings_free(&dataset->reads);
    fl_strings_free(&dataset->writes);
    fl_id_list_destroy(dataset->taken);
    free(dataset->first_row);
    free(dataset->first_id);
    free(dataset->first_leaf);
    free(dataset->counts);
    free(dataset->weights);
    fl_phases_destroy(dataset->phases);
    free(dataset->draws.starts);
    free(dataset);
}

fl_dataset *fl_node_create(fl_node_kind kind, fl_dataset *const *children, int64_t count) {
    fl_dataset *node = calloc(1, sizeof *node + (size_t)count * sizeof(fl_dataset *));
    if (!node)
        return NULL;
    node->kind = kind;
    node->child_count = count;
    node->leaves = count == 0;
    for (int64_t i = 0; i < count; i++) {
        node->children[i] = fl_dataset_retain(children[i]);
        node->leaves += children[i]->leaves;
        node->repeats |= children[i]->repeats;
        node->scatters |= children[i]->scatters;
        node->prefers_blocks |= children[i]->prefers_blocks;
        node->is_dealt |= children[i]->is_dealt;
        node->depth = fl_max(node->depth, children[i]->depth + 1);
        if (children[i]->random_steps > node->random_steps)
            node->random_steps = children[i]->random_steps;
    }
    if (count > 0) {
        node->rows = children[0]->rows;
        node->varies = children[0]->varies;
        node->ids = children[0]->ids;
        node->classes = children[0]->classes;
        node->identity = children[0]->identity;
        node->row_bytes = children[0]->row_bytes;
    }
    return node;
}

bool fl_node_pins_rows(const fl_dataset *node) {
    return (node->kind == FL_NODE_TAKE && !node->varies) || node->kind == FL_NODE_RESAMPLE ||
           (node->traits.needs_ids && !node->traits.executor);
}

static fl_status complete(fl_dataset *node, fl_error *error) {
    if (node->depth > FL_MAX_DEPTH || node->leaves > FL_MAX_LEAVES)
        return FL_REFUSE(error,
                         "a pipeline may be %d verbs deep and have %d sources; give concat all its "
                         "datasets at once",
                         FL_MAX_DEPTH, FL_MAX_LEAVES);
    if (!node->varies)
        node->ids = node->rows;
    /* Pinned packs hold other documents than dealt packs do, so they must not share a state. */
    if (node->is_dealt && fl_node_pins_rows(node)) {
        node->is_dealt = false;
        node->identity = fl_hash_text(node->identity, "pinned");
    }
    fl_vector own = {0};
    fl_node_write(node, true, &own);
    fl_status status = fl_vector_check(&own, error);
    node->fingerprint = fl_hash_bytes(node->kind, own.data, own.size);
    fl_vector_free(&own);
    for (int64_t i = 0; i < node->child_count; i++)
        node->fingerprint = fl_hash(node->fingerprint, node->children[i]->fingerprint);
    return status;
}

fl_status fl_node_publish(fl_dataset *node, fl_status status, fl_dataset **out, fl_error *error) {
    if (status == FL_OK)
        status = complete(node, error);
    if (status == FL_OK)
        *out = node;
    else
        fl_dataset_release(node);
    return status;
}

fl_location fl_dataset_locate(const fl_dataset *dataset, int64_t id, int64_t levels) {
    fl_location at = {0, id};
    for (const fl_dataset *node = dataset; levels > 0 && node->child_count > 0; levels--) {
        int64_t child = 0;
        if (node->taken) {
            at.row = fl_id_list_get(node->taken, at.row);
        } else if (node->first_id) {
            child = fl_find_start(node->first_id, node->child_count, at.row);
            at.row -= node->first_id[child];
            at.leaf += node->first_leaf[child];
        }
        node = node->children[child];
    }
    return at;
}

void fl_dataset_find_rows(const fl_dataset *dataset, int64_t *ids, int64_t count) {
    for (const fl_dataset *node = dataset; node->child_count > 0; node = node->children[0])
        for (int64_t i = 0; node->taken && i < count; i++)
            ids[i] = fl_id_list_get(node->taken, ids[i]);
}

fl_status fl_dataset_from_source(fl_source *source, fl_dataset **out, fl_error *error) {
    fl_dataset *node = fl_node_create(FL_NODE_SOURCE, NULL, 0);
    if (!node) {
        fl_source_destroy(source);
        return FL_OUT_OF_MEMORY(error);
    }
    node->source = source;
    node->rows = source->rows;
    node->prefers_blocks = source->prefers_blocks;
    node->is_dealt = source->is_dealt;
    node->classes = fl_strings_view(&source->classes);
    node->identity = source->identity;
    node->row_bytes = source->bytes / fl_max(source->rows, 1);
    return fl_node_publish(node, fl_schema_add_all(&node->schema, &source->schema, error), out,
                           error);
}

int64_t fl_dataset_rows(const fl_dataset *dataset) { return dataset->rows; }
int fl_dataset_column_count(const fl_dataset *dataset) { return fl_schema_count(&dataset->schema); }
fl_names fl_dataset_classes(const fl_dataset *dataset) { return dataset->classes; }

bool fl_dataset_holds_nested(const fl_dataset *dataset, int column) {
    return fl_type_holds_nested(fl_schema_type(&dataset->schema, column));
}

fl_field fl_dataset_field(const fl_dataset *dataset, int column) {
    if (column < 0 || column >= fl_dataset_column_count(dataset))
        return (fl_field){0};
    return fl_field_of(fl_schema_name(&dataset->schema, column),
                       fl_schema_type(&dataset->schema, column));
}
