#include "plan/row_cost.h"

#include "base/numbers.h"

/* The most that a column adds to a stored row, apart from the contents of text and lists. */
enum { MOST_BYTES_OF_FIELD = 24 };

/* Returns the bytes of text and lists that an average row of a source puts straight in a batch. */
static int64_t contents_of_route(const fl_plan *plan, const fl_route *route) {
    const fl_source *source = route->source;
    int64_t of_outputs = 0, of_all = source->bytes / fl_max(source->rows, 1);
    bool keeps_all = true, keeps_any = false;
    for (int i = 0; i < route->columns.count; i++) {
        const fl_type *type = fl_schema_type(&source->schema, i);
        of_all -= MOST_BYTES_OF_FIELD;
        if (fl_type_is_fixed(type)) {
            of_all -= fl_min(fl_column_row_cost(type, true), fl_max(of_all, 0));
            continue;
        }
        int variable = fl_plan_bound(plan, route->columns, i);
        bool is_output = variable != FL_NONE && variable < fl_schema_count(&plan->outputs) &&
                         !fl_plan_variable(plan, variable)->dense;
        keeps_all &= is_output;
        keeps_any |= is_output;
        int64_t bytes = is_output && source->costs ? source->costs[i].row_bytes : 0;
        /* A block has a null flag for each number, and a batch does not. */
        if (fl_dtype_is_number(type->dtype))
            bytes -= bytes / (fl_dtype_size(type->dtype) + 1);
        of_outputs = fl_min(of_outputs + bytes, FL_HUGE_SIZE);
    }
    /* Without costs, only the size of a whole row is known. */
    bool goes_by_whole_row = !source->costs && source->class->is_table && keeps_any && keeps_all;
    return goes_by_whole_row ? fl_max(of_all, 0) : of_outputs;
}

/* Averages the routes under a node, by the rows that each gives. Chosen rows may be far smaller
 * than their source's average, so they count as empty if the result must be sure. */
static double contents_of_node(const fl_plan *plan, const fl_dataset *node, int64_t first_leaf,
                               bool must_be_sure) {
    for (; node->child_count > 0 && !node->counts; node = node->children[0])
        if (must_be_sure && (node->kind == FL_NODE_TAKE || node->kind == FL_NODE_RESAMPLE))
            return 0;
    if (node->child_count == 0)
        return (double)contents_of_route(plan, fl_plan_route(plan, first_leaf));
    double bytes = 0;
    for (int64_t i = 0; i < node->child_count; i++)
        bytes += (double)node->counts[i] * contents_of_node(plan, node->children[i],
                                                            first_leaf + node->first_leaf[i],
                                                            must_be_sure);
    return bytes / (double)fl_max(node->rows, 1);
}

/* A function of whole batches is given a copy of its columns. Returns the largest such copy. */
static int64_t copied_for_functions(const fl_plan *plan) {
    int64_t most = 0;
    for (int64_t leaf = 0; leaf < fl_plan_route_count(plan); leaf++) {
        const fl_route *route = fl_plan_route(plan, leaf);
        for (int i = 0; i < fl_route_length(route); i++) {
            const fl_operation *operation = fl_route_operation(route, i);
            if (operation->barrier == FL_NONE || operation->executor == FL_ENGINE_THREADS)
                continue;
            int64_t bytes = 0;
            for (int input = 0; input < operation->inputs.count; input++) {
                int variable = fl_plan_bound(plan, operation->inputs, input);
                const fl_type *type = &fl_plan_variable(plan, variable)->type;
                bytes =
                    fl_min(bytes + fl_column_row_cost(type, fl_type_is_fixed(type)), FL_HUGE_SIZE);
            }
            most = fl_max(most, bytes);
        }
    }
    return most;
}

fl_row_costs fl_plan_row_costs(const fl_plan *plan) {
    int64_t columns = 0;
    bool keeps_bytes = false;
    for (int i = 0; i < fl_plan_variable_count(plan); i++) {
        const fl_variable *variable = fl_plan_variable(plan, i);
        if (variable->used)
            columns = fl_min(columns + fl_column_row_cost(&variable->type, variable->dense),
                             FL_HUGE_SIZE);
        keeps_bytes |= i < fl_schema_count(&plan->outputs) && variable->type.dtype == FL_BYTES;
    }
    fl_row_costs costs = {.columns = columns + (keeps_bytes ? plan->dataset->row_bytes : 0)};
    costs.sure = costs.likely = costs.columns + copied_for_functions(plan);
    if (!keeps_bytes) {
        costs.sure += (int64_t)contents_of_node(plan, plan->dataset, 0, true);
        costs.likely += (int64_t)contents_of_node(plan, plan->dataset, 0, false);
    }
    return costs;
}

fl_block_costs fl_plan_block_costs(const fl_plan *plan) {
    fl_block_costs costs = {0};
    for (int64_t leaf = 0; leaf < fl_plan_route_count(plan); leaf++) {
        const fl_route *route = fl_plan_route(plan, leaf);
        int64_t of_row = 0;
        for (int i = 0; route->source->costs && i < route->ranges; i++) {
            fl_column_cost cost = route->source->costs[route->read_columns[i]];
            /* If a column has no resident bytes, an index finds a scattered row without its block.
             */
            if (!route->scattered || cost.resident_bytes > 0)
                of_row = fl_min(of_row + cost.own_block, FL_HUGE_SIZE);
        }
        int64_t largest = route->scattered ? fl_min(route->largest_block, route->resident_bytes)
                                           : route->largest_block;
        costs.largest = fl_max(costs.largest, largest);
        costs.of_row = fl_max(costs.of_row, of_row);
    }
    return costs;
}
