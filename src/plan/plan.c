/* Walks down from the root, telling each node which variable each of its columns must end up in. */
#include "plan/plan.h"

#include <stdlib.h>

#include "base/numbers.h"
#include "steps/general/callback.h"

/* A larger value that is not part of the result gets a cell, so that it is freed once it is used.
 */
enum { LARGEST_DENSE_TEMPORARY = 256 };

typedef struct planner {
    fl_plan *plan;
    fl_vector steps; /* of fl_pending_step, from the root to the node in hand */
    int barriers;
    const bool *may_defer; /* by output; NULL if none may */
} planner;

void fl_plan_bind(fl_plan *plan, fl_bindings *bindings, int variable) {
    if (bindings->count++ == 0)
        bindings->first = (int)FL_VECTOR_COUNT(&plan->bindings, int);
    fl_vector_add(&plan->bindings, &variable, sizeof variable);
}

static int add_variable(fl_plan *plan, const fl_type *type, bool is_output) {
    fl_variable variable = {.type = *type, .used = is_output};
    variable.dense = fl_type_is_fixed(type) &&
                     (is_output || fl_column_row_cost(type, true) <= LARGEST_DENSE_TEMPORARY);
    int index = fl_plan_variable_count(plan);
    fl_vector_add(&plan->variables, &variable, sizeof variable);
    return index;
}

static int callback_index(fl_plan *plan, const fl_callback *callback) {
    int index = 0;
    while (index < fl_plan_callback_count(plan) && fl_plan_callback(plan, index) != callback)
        index++;
    if (index == fl_plan_callback_count(plan))
        fl_vector_add(&plan->callbacks, (const void *)&callback, sizeof(const fl_callback *));
    return index;
}

static bool has_rows_of_source(const fl_dataset *node) {
    while (node->child_count == 1 && !node->taken)
        node = node->children[0];
    return node->child_count == 0;
}

/* Has the step's input made in the place of its result, if that is an output which no step reads.
 */
static bool defer_step(const planner *planner, const fl_dataset *node, const int *wanted,
                       int *below) {
    fl_plan *plan = planner->plan;
    if (!planner->may_defer || !node->step->class->bind)
        return false;
    const fl_schema *before = &node->children[0]->schema;
    int input = fl_schema_find(before, fl_strings_view(&node->reads).items[0]);
    int result = fl_schema_find(&node->schema, fl_strings_view(&node->writes).items[0]),
        output = wanted[result];
    bool can = output != FL_NONE && output < fl_schema_count(&plan->outputs) &&
               planner->may_defer[output] && below[input] == FL_NONE &&
               fl_plan_variable(plan, output)->dense &&
               fl_step_can_run_on_device(node->step, fl_schema_type(before, input),
                                         fl_schema_type(&node->schema, result));
    const fl_pending_step *above = planner->steps.data;
    for (size_t i = 0; can && i < FL_VECTOR_COUNT(&planner->steps, fl_pending_step); i++)
        can = !fl_plan_binds(plan, above[i].operation.inputs, output);
    fl_device_scaling *scaling = can ? &plan->device_scalings[output] : NULL;
    if (!can || (scaling->step && (strcmp(scaling->step->arguments, node->step->arguments) != 0 ||
                                   scaling->input.layout != fl_schema_type(before, input)->layout)))
        return false;
    *scaling = (fl_device_scaling){node->step, *fl_schema_type(before, input),
                                   scaling->leaves + node->leaves};
    below[input] = output;
    return true;
}

/* Pushes the node's step, unless nobody wants its results, and adds its inputs to `below`. */
static void want_step(planner *planner, const fl_dataset *node, int64_t level, const int *wanted,
                      int *below) {
    fl_plan *plan = planner->plan;
    fl_names reads = fl_strings_view(&node->reads), writes = fl_strings_view(&node->writes);
    fl_pending_step step = {{node->step, node->random_steps},
                            {.level = has_rows_of_source(node) ? FL_NONE : level,
                             .callback = FL_NONE,
                             .barrier = FL_NONE}};
    bool needed = false;
    for (size_t i = 0; i < writes.count; i++) {
        int variable = wanted[fl_schema_find(&node->schema, writes.items[i])];
        fl_plan_bind(plan, &step.operation.outputs, variable);
        needed |= variable != FL_NONE;
    }
    if (!needed)
        return;
    const fl_schema *schema = &node->children[0]->schema;
    for (size_t i = 0; i < reads.count; i++) {
        int column = fl_schema_find(schema, reads.items[i]);
        if (node->step->class->is_columnwise &&
            wanted[fl_schema_find(&node->schema, writes.items[i])] == FL_NONE) {
            fl_plan_bind(plan, &step.operation.inputs, FL_NONE);
            continue;
        }
        if (below[column] == FL_NONE)
            below[column] = add_variable(plan, fl_schema_type(schema, column), false);
        fl_plan_bind(plan, &step.operation.inputs, below[column]);
    }
    const fl_callback *callback = fl_step_callback(node->step);
    if (callback)
        step.operation.callback = callback_index(plan, callback);
    if (callback && callback->per_batch)
        step.operation.barrier = planner->barriers++;
    fl_vector_add(&planner->steps, &step, sizeof step);
}

static bool plan_has_failed(const planner *planner) {
    const fl_plan *plan = planner->plan;
    return planner->steps.failed || plan->variables.failed || plan->bindings.failed ||
           plan->callbacks.failed;
}

/* What a child's column is called in the node; NULL if it does not get that far. */
static const char *name_above(const fl_dataset *node, const char *name) {
    fl_names writes = fl_strings_view(&node->writes);
    if (node->kind != FL_NODE_PROJECT)
        return fl_names_find(writes, name) < 0 ? name : NULL;
    int64_t kept = fl_names_find(fl_strings_view(&node->reads), name);
    return kept < 0 ? NULL : writes.items[kept];
}

static fl_status plan_node(planner *planner, const fl_dataset *node, int64_t level,
                           const int *wanted, fl_error *error);

static fl_status plan_child(planner *planner, const fl_dataset *node, const fl_dataset *child,
                            int64_t level, const int *wanted, fl_error *error) {
    int count = fl_schema_count(&child->schema);
    int *below = calloc((size_t)count + 1, sizeof *below);
    if (!below)
        return FL_OUT_OF_MEMORY(error);
    for (int i = 0; i < count; i++) {
        const char *name = name_above(node, fl_schema_name(&child->schema, i));
        int column = name ? fl_schema_find(&node->schema, name) : -1;
        below[i] = column < 0 ? FL_NONE : wanted[column];
    }
    size_t steps_above = planner->steps.size;
    if (node->step && !plan_has_failed(planner) && !defer_step(planner, node, wanted, below))
        want_step(planner, node, level, wanted, below);
    fl_status status = plan_node(planner, child, level + 1, below, error);
    planner->steps.size = steps_above;
    free(below);
    return status;
}

static fl_status plan_node(planner *planner, const fl_dataset *node, int64_t level,
                           const int *wanted, fl_error *error) {
    for (int64_t i = 0; i < node->child_count; i++)
        FL_TRY(plan_child(planner, node, node->children[i], level, wanted, error));
    if (!node->source)
        return FL_OK;
    fl_plan *plan = planner->plan;
    fl_bindings columns = {0};
    for (int i = 0; i < fl_schema_count(&node->schema); i++)
        fl_plan_bind(plan, &columns, wanted[i]);
    if (plan_has_failed(planner))
        return FL_OUT_OF_MEMORY(error);
    return fl_plan_add_route(plan, node->source, columns, planner->steps.data,
                             (int)FL_VECTOR_COUNT(&planner->steps, fl_pending_step), error);
}

static fl_status plan_outputs(fl_plan *plan, fl_names columns, const bool *may_defer, int *wanted,
                              fl_error *error) {
    const fl_schema *schema = &plan->dataset->schema;
    for (int i = 0; i < fl_schema_count(schema); i++)
        wanted[i] = FL_NONE;
    for (size_t i = 0; i < columns.count; i++) {
        int column;
        FL_TRY(fl_schema_require(schema, columns.items[i], &column, error));
        FL_TRY(
            fl_schema_add(&plan->outputs, columns.items[i], fl_schema_type(schema, column), error));
        wanted[column] = add_variable(plan, fl_schema_type(schema, column), true);
    }
    planner planner = {plan, .may_defer = may_defer};
    fl_status status = plan_node(&planner, plan->dataset, 0, wanted, error);
    fl_vector_free(&planner.steps);
    return status;
}

/* FL_PENDING, having said so in `may_defer`, if an output's step was deferred on some routes only.
 */
static fl_status settle_device_scalings(fl_plan *plan, bool *may_defer, fl_error *error) {
    for (int i = 0; may_defer && i < fl_schema_count(&plan->outputs); i++) {
        fl_device_scaling *scaling = &plan->device_scalings[i];
        if (!scaling->step)
            continue;
        may_defer[i] = scaling->leaves == plan->dataset->leaves;
        if (!may_defer[i])
            return FL_PENDING;
        FL_TRY(fl_device_scaling_tabulate(scaling, fl_schema_type(&plan->outputs, i), error));
        fl_plan_variable(plan, i)->type = *fl_schema_type(&plan->outputs, i) = scaling->input;
    }
    return FL_OK;
}

static fl_status try_plan(fl_dataset *dataset, fl_names columns, bool *may_defer, fl_plan **out,
                          fl_error *error) {
    fl_plan *plan = calloc(1, sizeof *plan);
    if (!plan)
        return FL_OUT_OF_MEMORY(error);
    plan->dataset = fl_dataset_retain(dataset);
    plan->ids_are_rows = has_rows_of_source(dataset);
    plan->device_scalings = calloc(columns.count + 1, sizeof *plan->device_scalings);
    int *wanted = calloc((size_t)fl_dataset_column_count(dataset) + 1, sizeof *wanted);
    fl_status status = wanted && plan->device_scalings
                           ? plan_outputs(plan, columns, may_defer, wanted, error)
                           : FL_OUT_OF_MEMORY(error);
    free(wanted);
    if (status == FL_OK)
        status = settle_device_scalings(plan, may_defer, error);
    if (status == FL_OK)
        *out = plan;
    else
        fl_plan_release(plan);
    return status;
}

fl_status fl_plan_create(fl_dataset *dataset, fl_names columns, bool defers, fl_plan **out,
                         fl_error *error) {
    bool *may_defer = defers ? malloc(columns.count + 1) : NULL;
    if (defers && !may_defer)
        return FL_OUT_OF_MEMORY(error);
    if (defers)
        memset(may_defer, true, columns.count);
    fl_status status = FL_PENDING;
    while (status == FL_PENDING)
        status = try_plan(dataset, columns, may_defer, out, error);
    free(may_defer);
    return status;
}

void fl_plan_retain(fl_plan *plan) { fl_reference_add(&plan->references); }

void fl_plan_release(fl_plan *plan) {
    if (!plan || !fl_reference_drop(&plan->references))
        return;
    for (size_t leaf = 0; leaf < FL_VECTOR_COUNT(&plan->routes, fl_route); leaf++) {
        fl_route *route = fl_plan_route(plan, (int64_t)leaf);
        for (int i = 0; i < fl_route_length(route); i++)
            fl_vector_free(&fl_route_operation(route, i)->chain);
        fl_vector_free(&route->operations);
        free(route->read_columns);
    }
    fl_vector_free(&plan->routes);
    fl_vector_free(&plan->variables);
    fl_vector_free(&plan->bindings);
    fl_vector_free(&plan->callbacks);
    for (int i = 0; i < fl_schema_count(&plan->outputs); i++)
        fl_column_free(&plan->device_scalings[i].table);
    free(plan->device_scalings);
    fl_schema_free(&plan->outputs);
    fl_shuffle_tree_free(&plan->tree);
    fl_dataset_release(plan->dataset);
    free(plan);
}

int64_t fl_plan_row_cost(const fl_plan *plan) {
    int64_t cost = 0;
    bool keeps_bytes = false;
    for (int i = 0; i < fl_plan_variable_count(plan); i++) {
        const fl_variable *variable = fl_plan_variable(plan, i);
        if (variable->used)
            cost =
                fl_min(cost + fl_column_row_cost(&variable->type, variable->dense), FL_HUGE_SIZE);
        keeps_bytes |= i < fl_schema_count(&plan->outputs) && variable->type.dtype == FL_BYTES;
    }
    return cost + (keeps_bytes ? plan->dataset->row_bytes : 0);
}
