/* The verbs that change columns and leave rows alone. */
#include <stdio.h>

#include "base/numbers.h"
#include "dataset/alternatives.h"
#include "dataset/annotations/history.h"
#include "steps/general/values.h"

static fl_status list_inputs(const fl_dataset *node, fl_schema *inputs, fl_error *error) {
    const fl_schema *available = &node->children[0]->schema;
    fl_names reads = fl_strings_view(&node->reads);
    for (size_t i = 0; i < reads.count; i++) {
        int column;
        FL_TRY(fl_schema_require(available, reads.items[i], &column, error));
        FL_TRY(fl_schema_add(inputs, reads.items[i], fl_schema_type(available, column), error));
    }
    return FL_OK;
}

static fl_status bind_step(fl_dataset *node, const char *into, fl_schema *results,
                           fl_error *error) {
    fl_dataset *child = node->children[0];
    fl_schema inputs = {0};
    fl_bind_context context = {.dataset = child,
                               .inputs = &inputs,
                               .into = into,
                               .rows = child->rows,
                               .ids = child->ids,
                               .rows_vary = child->varies};
    node->traits = node->step->traits;
    fl_status status = list_inputs(node, &inputs, error);
    if (status == FL_OK)
        status = node->step->class->bind(node->step, &context, results, &node->traits, error);
    for (int i = 0; !node->traits.keeps_time && i < fl_schema_count(results); i++)
        fl_schema_type(results, i)->time = (fl_time){0};
    /* A filler stays valid only after a step that pads or keeps rows. Any other step changes the
     * padding together with the values. */
    bool pads_or_keeps = node->traits.scope == FL_SCOPE_BATCH || node->traits.stores_rows ||
                         node->step->class->has_row;
    for (int i = 0; i < fl_schema_count(results); i++)
        fl_schema_type(results, i)->has_filler &= pads_or_keeps;
    node->random_steps += node->traits.is_random && !node->traits.borrows_salts;
    if (node->traits.stores_rows)
        node->scatters = node->prefers_blocks = false;
    fl_schema_free(&inputs);
    return status;
}

/* A result replaces the column that has its name. If there is none, it goes at the end. */
static fl_status merge_results(fl_dataset *node, const fl_schema *results, fl_error *error) {
    FL_TRY(fl_schema_add_all(&node->schema, &node->children[0]->schema, error));
    FL_TRY(fl_strings_add_all(&node->writes, fl_strings_view(&results->names), error));
    for (int i = 0; i < fl_schema_count(results); i++) {
        int column = fl_schema_find(&node->schema, fl_schema_name(results, i));
        if (column >= 0)
            *fl_schema_type(&node->schema, column) = *fl_schema_type(results, i);
        else
            FL_TRY(fl_schema_add(&node->schema, fl_schema_name(results, i),
                                 fl_schema_type(results, i), error));
    }
    return FL_OK;
}

static fl_status add_step(fl_dataset *child, fl_step *step, fl_names reads, const char *into,
                          fl_dataset **out, fl_error *error) {
    fl_dataset *node = fl_node_create(FL_NODE_STEP, &child, 1);
    if (!node)
        return FL_OUT_OF_MEMORY(error);
    node->step = fl_step_retain(step);
    if (fl_strings_view(&step->classes).count > 0)
        node->classes = fl_strings_view(&step->classes);
    fl_schema results = {0};
    fl_status status = fl_strings_add_all(&node->reads, reads, error);
    if (status == FL_OK)
        status = bind_step(node, into, &results, error);
    if (status == FL_OK)
        status = merge_results(node, &results, error);
    fl_schema_free(&results);
    return fl_node_publish(node, status, out, error);
}

/* Drops the columns of alternatives that were added to `child` only for the node's step to read. */
static fl_status drop_added_inputs(fl_dataset **node, const fl_dataset *child, fl_error *error) {
    fl_names reads = fl_strings_view(&(*node)->reads);
    fl_strings added = {0};
    fl_status status = FL_OK;
    for (size_t i = 0; status == FL_OK && i < reads.count; i++)
        if (fl_schema_find(&child->schema, reads.items[i]) < 0 &&
            fl_strings_find(&(*node)->writes, reads.items[i]) < 0)
            status = fl_strings_add(&added, reads.items[i], error);
    if (status == FL_OK)
        status = fl_dataset_drop_in_place(node, fl_strings_view(&added), error);
    fl_strings_free(&added);
    return status;
}

fl_status fl_dataset_apply(fl_dataset *child, fl_step *step, fl_names reads, const char *into,
                           fl_dataset **out, fl_error *error) {
    fl_dataset *complete = fl_dataset_retain(child), *result = NULL;
    fl_status status = fl_dataset_add_alternatives(&complete, reads, FL_KEEP_LISTED, error);
    if (status == FL_OK)
        status = add_step(complete, step, reads, into, &result, error);
    if (status == FL_OK && complete != child)
        status = drop_added_inputs(&result, child, error);
    fl_dataset_release(complete);
    if (status == FL_OK)
        *out = result;
    else
        fl_dataset_release(result);
    return status;
}

const char *fl_schema_find_bytes(const fl_schema *schema, const char *column) {
    char field[512];
    snprintf(field, sizeof field, "%s.bytes", column);
    int inner = fl_schema_find(schema, column) < 0 ? fl_schema_find(schema, field) : -1;
    return inner < 0 ? column : fl_schema_name(schema, inner);
}

fl_status fl_dataset_unwrap_struct(fl_dataset **dataset, const char *column, fl_error *error) {
    FL_TRY(fl_dataset_add_alternatives(dataset, (fl_names){&column, 1}, FL_REPLACE_LISTED, error));
    fl_dataset *before = *dataset;
    const char *inner = fl_schema_find_bytes(&before->schema, column);
    if (inner == column)
        return FL_OK;
    FL_TRY(
        fl_dataset_rename(before, (fl_names){&inner, 1}, (fl_names){&column, 1}, dataset, error));
    fl_dataset_release(before);
    return FL_OK;
}

/* If no row of a file has an image's bytes, pandas and pyarrow give that field no type, and it is
 * read as numbers. A step then refuses the column, and this says what to do instead. */
static fl_status explain_lack_of_bytes(const fl_schema *schema, const char *column,
                                       fl_status status, fl_error *error) {
    char path[512];
    snprintf(path, sizeof path, "%s.path", column);
    const char *bytes = fl_schema_find_bytes(schema, column);
    bool has_bytes =
        bytes != column && fl_schema_type(schema, fl_schema_find(schema, bytes))->dtype == FL_BYTES;
    bool is_struct_with_path =
        fl_schema_find(schema, column) < 0 && fl_schema_find(schema, path) >= 0;
    if (status != FL_ERROR_ARGUMENT || has_bytes || !is_struct_with_path)
        return status;
    return FL_FAIL(error, FL_ERROR_DATA,
                   "column \"%s\" has paths but no bytes; read the files first, with "
                   "transform(\"%s\", Download(), into=\"%s.bytes\")",
                   column, path, column);
}

fl_status fl_dataset_add_column_step(fl_dataset *dataset, const char *column, fl_step *step,
                                     const char *into, fl_dataset **out, fl_error *error) {
    FL_TRY(fl_dataset_check_orientation(dataset, step, error));
    fl_dataset *child = fl_dataset_retain(dataset);
    fl_status status =
        strcmp(into, column) == 0 ? fl_dataset_unwrap_struct(&child, column, error) : FL_OK;
    const char *second = step->class->second_input ? step->class->second_input(step) : NULL;
    fl_names reads = {(const char *[]){fl_schema_find_bytes(&child->schema, column), second},
                      second ? 2 : 1};
    if (status == FL_OK)
        status = fl_dataset_apply(child, step, reads, into, out, error);
    fl_dataset_release(child);
    return status == FL_OK ? FL_OK : explain_lack_of_bytes(&dataset->schema, column, status, error);
}

fl_status fl_dataset_transform(fl_dataset *dataset, const char *column, fl_step *step,
                               const char *into, fl_dataset **out, fl_error *error) {
    if (step->traits.needs_boxes)
        return FL_REFUSE_WITHOUT_BOXES(step, error);
    return fl_dataset_add_column_step(dataset, column, step, into ? into : column, out, error);
}

fl_status fl_dataset_with_columns(fl_dataset *dataset, const fl_batch *values, fl_dataset **out,
                                  fl_error *error) {
    fl_step *step;
    FL_TRY(fl_values_step_create(values, &step, error));
    fl_status status = fl_dataset_apply(dataset, step, (fl_names){0}, NULL, out, error);
    fl_step_release(step);
    return status;
}

static fl_status keep_columns(fl_dataset *node, fl_names from, fl_names to, fl_error *error) {
    if (from.count == 0 || from.count != to.count)
        return FL_REFUSE(error, "a dataset needs at least one column");
    const fl_schema *before = &node->children[0]->schema;
    FL_TRY(fl_strings_add_all(&node->reads, from, error));
    for (size_t i = 0; i < from.count; i++) {
        int column;
        FL_TRY(fl_schema_require(before, from.items[i], &column, error));
        if (fl_strings_find(&node->reads, from.items[i]) != (int64_t)i)
            return FL_REFUSE(error, "\"%s\" is named twice", from.items[i]);
        FL_TRY(fl_schema_add(&node->schema, to.items[i], fl_schema_type(before, column), error));
    }
    return fl_strings_add_all(&node->writes, to, error);
}

fl_status fl_dataset_project(fl_dataset *child, fl_names from, fl_names to, fl_dataset **out,
                             fl_error *error) {
    fl_dataset *node = fl_node_create(FL_NODE_PROJECT, &child, 1);
    if (!node)
        return FL_OUT_OF_MEMORY(error);
    return fl_node_publish(node, keep_columns(node, from, to, error), out, error);
}

fl_status fl_dataset_select(fl_dataset *dataset, fl_names columns, fl_dataset **out,
                            fl_error *error) {
    fl_dataset *complete = fl_dataset_retain(dataset);
    fl_status status = fl_dataset_add_alternatives(&complete, columns, FL_KEEP_LISTED, error);
    if (status == FL_OK)
        status = fl_dataset_project(complete, columns, columns, out, error);
    fl_dataset_release(complete);
    return status;
}

/* Lists the dataset's column names, replacing from[i] with to[i]. If `to` is empty, the names in
 * `from` are left out instead. */
static fl_status edit_names(const fl_dataset *dataset, fl_names from, fl_names to,
                            fl_strings *names, fl_error *error) {
    for (size_t i = 0; i < from.count; i++)
        FL_TRY(fl_schema_require(&dataset->schema, from.items[i], &(int){0}, error));
    fl_strings edited = {0};
    fl_status status = fl_strings_add_all(&edited, from, error);
    for (int column = 0; status == FL_OK && column < fl_dataset_column_count(dataset); column++) {
        const char *name = fl_schema_name(&dataset->schema, column);
        int64_t edit = fl_strings_find(&edited, name);
        if (edit < 0 || to.count > 0)
            status = fl_strings_add(names, edit < 0 ? name : to.items[edit], error);
    }
    fl_strings_free(&edited);
    return status;
}

fl_status fl_dataset_drop(fl_dataset *dataset, fl_names columns, fl_dataset **out,
                          fl_error *error) {
    fl_strings kept = {0};
    fl_dataset *complete = fl_dataset_retain(dataset);
    fl_status status = fl_dataset_add_alternatives(&complete, columns, FL_REPLACE_LISTED, error);
    if (status == FL_OK)
        status = edit_names(complete, columns, (fl_names){0}, &kept, error);
    if (status == FL_OK)
        status = fl_dataset_select(complete, fl_strings_view(&kept), out, error);
    fl_dataset_release(complete);
    fl_strings_free(&kept);
    return status;
}

/* A nested column gives way to a column that is renamed to its name, as when "objects.bbox" becomes
 * "objects". Release 0.1.0 left the nested column out, so the name was free. */
static fl_status drop_displaced(fl_dataset **dataset, fl_names from, fl_names to, fl_error *error) {
    const fl_schema *schema = &(*dataset)->schema;
    fl_strings displaced = {0};
    fl_status status = FL_OK;
    for (size_t i = 0; status == FL_OK && i < to.count; i++) {
        int column = fl_schema_find(schema, to.items[i]);
        if (column >= 0 && fl_type_is_from_nesting(fl_schema_type(schema, column)) &&
            fl_names_find(from, to.items[i]) < 0)
            status = fl_strings_add(&displaced, to.items[i], error);
    }
    if (status == FL_OK)
        status = fl_dataset_drop_in_place(dataset, fl_strings_view(&displaced), error);
    fl_strings_free(&displaced);
    return status;
}

fl_status fl_dataset_rename(fl_dataset *dataset, fl_names from, fl_names to, fl_dataset **out,
                            fl_error *error) {
    if (from.count != to.count)
        return FL_REFUSE(error, "there are %zu old names and %zu new ones", from.count, to.count);
    fl_strings renamed = {0};
    fl_dataset *complete = fl_dataset_retain(dataset);
    fl_status status = fl_dataset_add_alternatives(&complete, from, FL_REPLACE_LISTED, error);
    if (status == FL_OK)
        status = drop_displaced(&complete, from, to, error);
    if (status == FL_OK)
        status = edit_names(complete, from, to, &renamed, error);
    if (status == FL_OK)
        status = fl_dataset_project(complete, fl_strings_view(&complete->schema.names),
                                    fl_strings_view(&renamed), out, error);
    fl_dataset_release(complete);
    fl_strings_free(&renamed);
    return status;
}
