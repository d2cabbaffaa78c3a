/* Turns the steps above one leaf into that leaf's operations. */
#include <stdlib.h>

#include "base/numbers.h"
#include "plan/internal.h"

/* Copying more than this for a row takes about as long as scheduling a task. */
#define HEAVY_ROW_BYTES (16 * FL_KIB)

bool fl_plan_binds(const fl_plan *plan, fl_bindings bindings, int variable) {
    for (int i = 0; i < bindings.count; i++)
        if (fl_plan_bound(plan, bindings, i) == variable)
            return true;
    return false;
}

static bool is_output(const fl_plan *plan, int variable) {
    return variable < fl_schema_count(&plan->outputs);
}

/* Finds the operation whose chain the step can join, or returns NULL. That is the operation which
 * makes the step's input, provided that nothing else wants the input. */
static fl_operation *find_chain(const fl_plan *plan, fl_route *route, const fl_pending_step *step,
                                const fl_pending_step *steps, int count) {
    if (!step->operation.traits->joins_chain)
        return NULL;
    int input = fl_plan_bound(plan, step->operation.inputs, 0);
    if (is_output(plan, input))
        return NULL;
    for (const fl_pending_step *other = steps; other < steps + count; other++)
        if (other != step && fl_plan_binds(plan, other->operation.inputs, input))
            return NULL;
    for (int i = 0; i < fl_route_length(route); i++) {
        fl_operation *maker = fl_route_edit_operation(route, i);
        if (!fl_plan_binds(plan, maker->outputs, input))
            continue;
        bool runs_step =
            fl_step_class_is_in(step->placed.step->class, maker->traits->runs_chain_of);
        return runs_step && fl_plan_bound(plan, maker->outputs, 0) == input ? maker : NULL;
    }
    return NULL;
}

/* Another route may share the list of outputs, so it is copied and not changed in place. */
static void replace_first_output(fl_plan *plan, fl_operation *operation, int variable) {
    fl_bindings before = operation->outputs;
    operation->outputs = (fl_bindings){0};
    for (int i = 0; i < before.count; i++)
        fl_plan_bind(plan, &operation->outputs, i == 0 ? variable : fl_plan_bound(plan, before, i));
}

static fl_status add_operations(fl_plan *plan, fl_route *route, const fl_pending_step *steps,
                                int count, fl_error *error) {
    for (int i = count - 1; i >= 0; i--) {
        fl_operation *operation = find_chain(plan, route, &steps[i], steps, count);
        if (operation) {
            replace_first_output(plan, operation,
                                 fl_plan_bound(plan, steps[i].operation.outputs, 0));
            FL_TRY(fl_vector_check(&plan->bindings, error));
        } else {
            fl_vector_add(&route->operations, &steps[i].operation, sizeof *operation);
            FL_TRY(fl_vector_check(&route->operations, error));
            operation = fl_route_edit_operation(route, fl_route_length(route) - 1);
        }
        fl_vector_add(&operation->chain, &steps[i].placed, sizeof steps[i].placed);
        FL_TRY(fl_vector_check(&operation->chain, error));
    }
    return FL_OK;
}

static void mark_written(fl_plan *plan, fl_route *route, fl_bindings written) {
    for (int i = 0; i < written.count; i++) {
        if (fl_plan_bound(plan, written, i) == FL_NONE)
            continue;
        fl_variable *variable = fl_plan_edit_variable(plan, fl_plan_bound(plan, written, i));
        variable->used = true;
        route->is_heavy |= fl_type_is_fixed(&variable->type) &&
                           fl_column_row_cost(&variable->type, true) > HEAVY_ROW_BYTES;
    }
}

static void forget_readers(fl_plan *plan, fl_bindings bindings) {
    for (int i = 0; i < bindings.count; i++)
        if (fl_plan_bound(plan, bindings, i) != FL_NONE)
            fl_plan_edit_variable(plan, fl_plan_bound(plan, bindings, i))->readers.count = 0;
}

static void find_readers(fl_plan *plan, const fl_route *route) {
    forget_readers(plan, route->columns);
    for (int index = 0; index < fl_route_length(route); index++) {
        fl_bindings inputs = fl_route_operation(route, index)->inputs;
        for (int i = 0; i < inputs.count; i++) {
            if (fl_plan_bound(plan, inputs, i) == FL_NONE)
                continue;
            fl_readers *readers =
                &fl_plan_edit_variable(plan, fl_plan_bound(plan, inputs, i))->readers;
            *readers = (fl_readers){readers->count + 1, index, i};
        }
        forget_readers(plan, fl_route_operation(route, index)->outputs);
    }
}

static void list_expired(fl_plan *plan, fl_route *route, int index) {
    fl_operation *operation = fl_route_edit_operation(route, index);
    for (int i = 0; i < operation->inputs.count; i++) {
        int variable = fl_plan_bound(plan, operation->inputs, i);
        /* Clearing a row of a dense column frees nothing. */
        if (!is_output(plan, variable) && !fl_plan_variable(plan, variable)->dense &&
            fl_plan_variable(plan, variable)->readers.last_operation == index)
            fl_plan_bind(plan, &operation->expired, variable);
    }
}

/* Lists the columns, or the pieces of columns, for which each row needs a range. */
static fl_status list_reads(const fl_plan *plan, fl_route *route, fl_error *error) {
    const fl_source *source = route->source;
    fl_vector reads = {0};
    for (int i = 0; source->class->is_read && i < route->columns.count; i++) {
        if (fl_plan_bound(plan, route->columns, i) == FL_NONE || !source->class->is_read(source, i))
            continue;
        fl_span pieces = source->class->pieces ? source->class->pieces(source, i) : (fl_span){i, 1};
        for (int piece = (int)pieces.start; piece < pieces.start + pieces.length; piece++)
            fl_vector_add(&reads, &piece, sizeof piece);
        if (source->class->columns_share_range)
            break;
    }
    route->read_columns = reads.data;
    route->ranges = (int)FL_VECTOR_COUNT(&reads, int);
    return fl_vector_check(&reads, error);
}

static fl_status plan_reads(fl_plan *plan, fl_route *route, fl_error *error) {
    const fl_source *source = route->source;
    FL_TRY(list_reads(plan, route, error));
    bool is_all_in_blocks = true;
    for (int i = 0; i < route->ranges; i++) {
        fl_column_cost cost =
            source->costs ? source->costs[route->read_columns[i]] : (fl_column_cost){0};
        route->row_bytes = fl_min(route->row_bytes + cost.row_bytes, FL_HUGE_SIZE);
        is_all_in_blocks &= cost.resident_bytes > 0;
        route->largest_block = fl_max(route->largest_block, cost.largest_block);
        route->resident_bytes = fl_max(route->resident_bytes, cost.resident_bytes);
    }
    if (route->ranges > 0 && source->class->columns_share_range)
        route->row_bytes = source->bytes / fl_max(source->rows, 1);
    plan->most_ranges = (int)fl_max(plan->most_ranges, route->ranges);
    plan->is_remote |= route->ranges > 0 && source->is_remote;
    route->is_heavy =
        route->ranges > 0 && (source->block_starts.size == 0 || route->row_bytes > HEAVY_ROW_BYTES);
    route->is_heavy |= source->is_heavy;
    int64_t block_sets = (int64_t)FL_VECTOR_COUNT(&source->block_set_starts, int64_t);
    route->goes_by_block_set = route->ranges > 0 && block_sets > 0 && is_all_in_blocks;
    plan->most_block_sets =
        fl_max(plan->most_block_sets, route->goes_by_block_set ? block_sets : 1);
    return FL_OK;
}

static void find_shared_inputs(const fl_plan *plan, fl_route *route) {
    for (int i = 0; i < fl_route_length(route); i++) {
        fl_operation *later = fl_route_edit_operation(route, i);
        for (int j = 0; j < i && later->traits->shares_input; j++) {
            fl_operation *earlier = fl_route_edit_operation(route, j);
            if (earlier->traits->shares_input &&
                fl_plan_bound(plan, earlier->inputs, 0) == fl_plan_bound(plan, later->inputs, 0))
                route->shares_inputs = earlier->shares_input = later->shares_input = true;
        }
    }
}

static void freeze_before_kept_rows(fl_plan *plan, fl_route *route) {
    for (int i = fl_route_length(route) - 1; i >= 0; i--) {
        fl_operation *operation = fl_route_edit_operation(route, i);
        operation->is_frozen = route->keeps_rows;
        route->keeps_rows |= fl_operation_step(operation)->class->has_row != NULL;
    }
    plan->keeps_rows |= route->keeps_rows;
}

/* Notes on the route and the plan what an operation means for their cost. */
static void weigh_operation(fl_plan *plan, fl_route *route, const fl_operation *operation) {
    if (fl_operation_reads(operation)) {
        route->starts_light |= !route->is_heavy;
        route->is_heavy = plan->is_remote = true;
        plan->most_ranges = (int)fl_max(plan->most_ranges, 1);
    }
    mark_written(plan, route, operation->outputs);
    route->is_heavy |= operation->traits->is_heavy;
    route->has_row_executor |=
        operation->executor != FL_ENGINE_THREADS && operation->barrier == FL_NONE;
}

fl_status fl_plan_add_route(fl_plan *plan, const fl_source *source, fl_bindings columns,
                            const fl_pending_step *steps, int count, fl_error *error) {
    fl_vector_add(&plan->routes, &(fl_route){.source = source, .columns = columns},
                  sizeof(fl_route));
    FL_TRY(fl_vector_check(&plan->routes, error));
    fl_route *route = fl_plan_edit_route(plan, fl_plan_route_count(plan) - 1);
    FL_TRY(plan_reads(plan, route, error));
    fl_vector needed = {0};
    fl_status status = fl_plan_use_compact_forms(plan, steps, count, &needed, error);
    if (status == FL_OK)
        status = add_operations(plan, route, needed.data,
                                (int)FL_VECTOR_COUNT(&needed, fl_pending_step), error);
    fl_vector_free(&needed);
    FL_TRY(status);
    freeze_before_kept_rows(plan, route);
    find_shared_inputs(plan, route);
    find_readers(plan, route);
    FL_TRY(fl_route_plan_string_maps(plan, route, error));
    mark_written(plan, route, columns);
    for (int i = 0; i < fl_route_length(route); i++) {
        weigh_operation(plan, route, fl_route_operation(route, i));
        list_expired(plan, route, i);
    }
    return fl_vector_check(&plan->bindings, error);
}
