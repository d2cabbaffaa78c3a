/* The planner walks down from the root, and tells each node which variable each of its columns must
 * end up in. A column that nobody wants gets FL_NONE, and so is never made. */
#include <stdlib.h>

#include "base/numbers.h"
#include "plan/internal.h"

/* A temporary with larger rows than this is stored in cells, so each row is freed after its use. */
enum { LARGEST_DENSE_TEMPORARY = 256 };

typedef struct planner {
    fl_plan *plan;
    fl_vector steps;    /* Of fl_pending_step, from the root down to the current node. */
    int barriers;       /* The number found so far. */
    int pins;           /* The nodes above the current one that pin its rows. */
    fl_scaler *scalers; /* For each output, who may apply its last step. */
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

/* A step that lies on several routes has one set of threads for all of them. */
static int list_executor(fl_plan *plan, const fl_step_executor *executor) {
    if (!executor)
        return FL_ENGINE_THREADS;
    if (plan->workers)
        executor = &plan->workers_executor;
    int index = 0;
    while (index < fl_plan_executor_count(plan) && fl_plan_executor(plan, index) != executor)
        index++;
    if (index == fl_plan_executor_count(plan))
        fl_vector_add(&plan->executors, (const void *)&executor, sizeof(const fl_step_executor *));
    return index;
}

static int list_loader_state(fl_plan *plan, const fl_loader_state_class *class) {
    if (!class)
        return FL_NONE;
    int index = 0;
    while (index < fl_plan_loader_state_count(plan) &&
           strcmp(fl_plan_loader_state(plan, index)->name, class->name) != 0)
        index++;
    if (index == fl_plan_loader_state_count(plan))
        fl_vector_add(&plan->loader_states, (const void *)&class,
                      sizeof(const fl_loader_state_class *));
    return index;
}

static bool has_rows_of_source(const fl_dataset *node) {
    while (node->child_count == 1 && !node->taken)
        node = node->children[0];
    return node->child_count == 0;
}

static bool is_read_above(const planner *planner, int variable) {
    const fl_pending_step *above = planner->steps.data;
    for (size_t i = 0; i < FL_VECTOR_COUNT(&planner->steps, fl_pending_step); i++)
        if (fl_plan_binds(planner->plan, above[i].operation.inputs, variable))
            return true;
    return false;
}

/* Tries to leave the node's step to a device or a collator. Its result must be an output that no
 * other step reads. The step's input is then made in the place of that output. */
static bool defer_scaling(const planner *planner, const fl_dataset *node, const int *wanted,
                          int *below) {
    if (node->traits.level_table == FL_NO_LEVEL_TABLE)
        return false;
    fl_plan *plan = planner->plan;
    const fl_schema *before = &node->children[0]->schema;
    int input = fl_schema_find(before, fl_strings_view(&node->reads).items[0]);
    int result = fl_schema_find(&node->schema, fl_strings_view(&node->writes).items[0]);
    int output = wanted[result];
    const fl_type *type = fl_schema_type(before, input);
    if (output == FL_NONE || output >= fl_schema_count(&plan->outputs) || below[input] != FL_NONE ||
        !fl_scaler_takes(planner->scalers[output], fl_plan_variable(plan, output), type) ||
        !fl_table_can_scale(type, fl_schema_type(&node->schema, result)) ||
        is_read_above(planner, output))
        return false;
    /* One table must serve every route. */
    fl_deferred_scaling *scaling = &plan->deferred_scalings[output];
    if (scaling->node && (strcmp(scaling->node->step->arguments, node->step->arguments) != 0 ||
                          scaling->input.layout != type->layout))
        return false;
    *scaling = (fl_deferred_scaling){.node = node,
                                     .scaler = planner->scalers[output],
                                     .input = *type,
                                     .result = *fl_schema_type(&plan->outputs, output),
                                     .routes = scaling->routes + node->leaves};
    /* Routes of different fixed shapes make an uneven output. */
    memcpy(scaling->input.shape, scaling->result.shape, sizeof scaling->input.shape);
    below[input] = output;
    return true;
}

/* Pushes the node's step, unless nobody wants its results, and adds its inputs to `below`. */
static void want_step(planner *planner, const fl_dataset *node, int64_t level, const int *wanted,
                      int *below) {
    fl_plan *plan = planner->plan;
    fl_names reads = fl_strings_view(&node->reads), writes = fl_strings_view(&node->writes);
    fl_pending_step step = {
        .placed = {.step = node->step, .salt = node->random_steps},
        .operation = {.traits = &node->traits, .level = has_rows_of_source(node) ? FL_NONE : level},
    };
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
        if (node->traits.is_columnwise &&
            wanted[fl_schema_find(&node->schema, writes.items[i])] == FL_NONE) {
            fl_plan_bind(plan, &step.operation.inputs, FL_NONE);
            continue;
        }
        if (below[column] == FL_NONE)
            below[column] = add_variable(plan, fl_schema_type(schema, column), false);
        fl_plan_bind(plan, &step.operation.inputs, below[column]);
    }
    step.operation.executor = list_executor(plan, node->traits.executor);
    step.operation.loader_state = list_loader_state(plan, node->traits.loader_state);
    step.operation.barrier = node->traits.scope == FL_SCOPE_BATCH ? planner->barriers++ : FL_NONE;
    fl_vector_add(&planner->steps, &step, sizeof step);
}

static bool plan_has_failed(const planner *planner) {
    const fl_plan *plan = planner->plan;
    return planner->steps.failed || plan->variables.failed || plan->bindings.failed ||
           plan->executors.failed || plan->loader_states.failed;
}

/* Returns a child's column's name in the node, or NULL if the node drops or replaces it. */
static const char *name_above(const fl_dataset *node, const char *name) {
    if (node->kind != FL_NODE_PROJECT)
        return fl_strings_find(&node->writes, name) < 0 ? name : NULL;
    int64_t kept = fl_strings_find(&node->reads, name);
    return kept < 0 ? NULL : fl_strings_view(&node->writes).items[kept];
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
    if (node->step && !plan_has_failed(planner) && !defer_scaling(planner, node, wanted, below))
        want_step(planner, node, level, wanted, below);
    planner->pins += fl_node_pins_rows(node);
    fl_status status = plan_node(planner, child, level + 1, below, error);
    planner->pins -= fl_node_pins_rows(node);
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
    FL_TRY(fl_plan_add_route(plan, node->source, columns, planner->steps.data,
                             (int)FL_VECTOR_COUNT(&planner->steps, fl_pending_step), error));
    fl_route *route = fl_plan_edit_route(plan, fl_plan_route_count(plan) - 1);
    route->follows_deals = node->source->is_dealt && planner->pins == 0;
    return FL_OK;
}

static fl_status plan_outputs(planner *planner, fl_names columns, int *wanted, fl_error *error) {
    fl_plan *plan = planner->plan;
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
    return plan_node(planner, plan->dataset, 0, wanted, error);
}

static void take_workers(fl_plan *plan, fl_workers *workers) {
    plan->workers = fl_workers_retain(workers);
    plan->workers_executor = (fl_step_executor){
        .name = workers->class->name, .threads = workers->threads, .host = workers->host};
    if (fl_workers_make_batches(workers))
        list_executor(plan, &plan->workers_executor);
}

/* Sets the planner's plan to a new one, which must be released even after a failure. */
static fl_status draft_plan(planner *planner, fl_dataset *dataset, const fl_plan_options *options,
                            fl_error *error) {
    fl_names columns = options->columns;
    fl_plan *plan = planner->plan = calloc(1, sizeof *plan);
    if (!plan)
        return FL_OUT_OF_MEMORY(error);
    planner->barriers = 0;
    plan->dataset = fl_dataset_retain(dataset);
    plan->ids_are_rows = has_rows_of_source(dataset);
    if (options->workers)
        take_workers(plan, options->workers);
    plan->last_executor = list_executor(plan, options->last_executor);
    plan->deferred_scalings = calloc(columns.count + 1, sizeof *plan->deferred_scalings);
    int *wanted = calloc((size_t)fl_dataset_column_count(dataset) + 1, sizeof *wanted);
    fl_status status = wanted && plan->deferred_scalings
                           ? plan_outputs(planner, columns, wanted, error)
                           : FL_OUT_OF_MEMORY(error);
    free(wanted);
    return status;
}

/* An output's scaling can be deferred only if every route leaves the step out. This finds an output
 * where only some routes do, and forbids it. Returns true if the plan must be drafted again. */
static bool forbid_partial_scaling(const planner *planner, size_t outputs) {
    const fl_plan *plan = planner->plan;
    for (size_t i = 0; i < outputs; i++) {
        const fl_deferred_scaling *scaling = &plan->deferred_scalings[i];
        if (scaling->node && scaling->routes != plan->dataset->leaves) {
            planner->scalers[i] = FL_SCALED_ON_ROUTE;
            return true;
        }
    }
    return false;
}

static void finish_route(fl_route *route, const planner *planner, const fl_plan_options *options) {
    const fl_source *source = route->source;
    bool takes_scattered_rows = planner->plan->dataset->scatters && !options->is_one_batch;
    route->scattered =
        options->shuffle == FL_SHUFFLE_GLOBAL || (takes_scattered_rows && !source->prefers_blocks);
    route->has_affinity =
        options->shuffle == FL_SHUFFLE_NONE && source->class->affinity_group && route->ranges > 0;
    /* The barriers were found from the root down, which is the reverse of the order they run in. */
    for (int i = 0; i < fl_route_length(route); i++) {
        fl_operation *operation = fl_route_edit_operation(route, i);
        if (operation->barrier != FL_NONE)
            operation->barrier = planner->barriers - 1 - operation->barrier;
    }
}

static fl_status finish_plan(const planner *planner, const fl_plan_options *options,
                             fl_error *error) {
    fl_plan *plan = planner->plan;
    for (int64_t leaf = 0; leaf < fl_plan_route_count(plan); leaf++)
        finish_route(fl_plan_edit_route(plan, leaf), planner, options);
    for (int i = 0; i < fl_schema_count(&plan->outputs); i++) {
        fl_deferred_scaling *scaling = &plan->deferred_scalings[i];
        if (!scaling->node)
            continue;
        FL_TRY(fl_deferred_scaling_prepare(scaling, error));
        fl_plan_edit_variable(plan, i)->type = *fl_schema_type(&plan->outputs, i) = scaling->input;
    }
    /* A global shuffle needs the revised tree too, because a state can change it to a window. */
    if (!options->visits_ids && options->shuffle != FL_SHUFFLE_NONE)
        return fl_dataset_shuffle_trees(plan->dataset, &plan->tree, error);
    if (!options->visits_ids)
        return fl_dataset_shuffle_tree(plan->dataset, &plan->tree, error);
    int64_t ids = plan->dataset->ids;
    plan->tree = (fl_shuffle_tree){.rows = ids, .whole_rows = ids, .share = 1};
    return FL_OK;
}

static fl_status build_plan(planner *planner, fl_dataset *dataset, const fl_plan_options *options,
                            fl_error *error) {
    do {
        fl_plan_release(planner->plan);
        FL_TRY(draft_plan(planner, dataset, options, error));
    } while (forbid_partial_scaling(planner, options->columns.count));
    return finish_plan(planner, options, error);
}

static void choose_scalers(fl_scaler *scalers, const fl_plan_options *options) {
    fl_scaler usual = options->scales_on_device ? FL_SCALED_ON_DEVICE : FL_SCALED_ON_ROUTE;
    for (size_t i = 0, next = 0; i < options->columns.count; i++) {
        bool is_collated = next < options->collated.count &&
                           strcmp(options->collated.items[next], options->columns.items[i]) == 0;
        scalers[i] = is_collated ? FL_SCALED_BY_COLLATOR : usual;
        next += is_collated;
    }
}

fl_status fl_plan_create(fl_dataset *dataset, const fl_plan_options *options, const fl_plan **out,
                         fl_error *error) {
    planner planner = {.scalers = calloc(options->columns.count + 1, sizeof *planner.scalers)};
    if (!planner.scalers)
        return FL_OUT_OF_MEMORY(error);
    choose_scalers(planner.scalers, options);
    fl_status status = build_plan(&planner, dataset, options, error);
    if (status == FL_OK)
        *out = planner.plan;
    else
        fl_plan_release(planner.plan);
    fl_vector_free(&planner.steps);
    free(planner.scalers);
    return status;
}

void fl_plan_retain(const fl_plan *plan) { fl_reference_add(&((fl_plan *)plan)->references); }

void fl_plan_release(const fl_plan *shared) {
    fl_plan *plan = (fl_plan *)shared;
    if (!plan || !fl_reference_drop(&plan->references))
        return;
    for (int64_t leaf = 0; leaf < fl_plan_route_count(plan); leaf++) {
        fl_route *route = fl_plan_edit_route(plan, leaf);
        for (int i = 0; i < fl_route_length(route); i++)
            fl_vector_free(&fl_route_edit_operation(route, i)->chain);
        fl_vector_free(&route->operations);
        free(route->read_columns);
        free(route->string_maps);
    }
    fl_vector_free(&plan->routes);
    fl_vector_free(&plan->variables);
    fl_vector_free(&plan->bindings);
    fl_vector_free(&plan->executors);
    fl_vector_free(&plan->loader_states);
    for (int i = 0; i < fl_schema_count(&plan->outputs); i++) {
        fl_column_free(&plan->deferred_scalings[i].table);
        free(plan->deferred_scalings[i].arithmetic);
    }
    free(plan->deferred_scalings);
    fl_schema_free(&plan->outputs);
    fl_shuffle_tree_free(&plan->tree);
    fl_dataset_release(plan->dataset);
    fl_workers_release(plan->workers);
    free(plan);
}
