/* Foresees the memory that a row takes in a batch. Pacing goes by this, and so does the refusal of
 * a memory limit. Where a size is in doubt the smaller one is taken, so that a limit that is enough
 * is not refused. */
#include "base/numbers.h"
#include "plan/plan.h"

/* The most that a column adds to a stored row, apart from the contents of text and lists. */
enum { MOST_BYTES_OF_FIELD = 24 };

/* Writers cut a block into pages of about this size. */
#define USUAL_PAGE FL_MIB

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
        bool is_output = variable != FL_NONE && variable < fl_schema_count(&plan->outputs);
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

/* Averages the routes under a node, by the rows that each gives. */
static double contents_of_node(const fl_plan *plan, const fl_dataset *node, int64_t first_leaf) {
    while (node->child_count > 0 && !node->counts)
        node = node->children[0];
    if (node->child_count == 0)
        return (double)contents_of_route(plan, fl_plan_route(plan, first_leaf));
    double bytes = 0;
    for (int64_t i = 0; i < node->child_count; i++)
        bytes += (double)node->counts[i] *
                 contents_of_node(plan, node->children[i], first_leaf + node->first_leaf[i]);
    return bytes / (double)fl_max(node->rows, 1);
}

/* A function of whole batches is given a copy of its columns. Returns the largest such copy. */
static int64_t copied_for_functions(const fl_plan *plan) {
    int64_t most = 0;
    for (int64_t leaf = 0; leaf < fl_plan_route_count(plan); leaf++) {
        const fl_route *route = fl_plan_route(plan, leaf);
        for (int i = 0; i < fl_route_length(route); i++) {
            const fl_operation *operation = fl_route_operation(route, i);
            if (operation->barrier == FL_NONE || operation->executor == FL_WORKERS)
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

int64_t fl_plan_row_cost(const fl_plan *plan) {
    int64_t cost = copied_for_functions(plan);
    bool keeps_bytes = false;
    for (int i = 0; i < fl_plan_variable_count(plan); i++) {
        const fl_variable *variable = fl_plan_variable(plan, i);
        if (variable->used)
            cost =
                fl_min(cost + fl_column_row_cost(&variable->type, variable->dense), FL_HUGE_SIZE);
        keeps_bytes |= i < fl_schema_count(&plan->outputs) && variable->type.dtype == FL_BYTES;
    }
    return cost + (keeps_bytes ? plan->dataset->row_bytes
                               : (int64_t)contents_of_node(plan, plan->dataset, 0));
}

/* A row needs a block of each of its columns at once. Each block that is being expanded is in
 * memory twice over, and takes room for a dictionary and a page besides. */
static int64_t blocks_of_route(const fl_route *route, int64_t threads) {
    int64_t largest = 0, held = 0, expanding = 0;
    for (int i = 0; route->source->costs && i < route->ranges; i++) {
        fl_column_cost cost = route->source->costs[route->read_columns[i]];
        if (route->scattered && cost.resident_bytes == 0)
            continue; /* An index finds the row without its block. */
        largest = fl_max(largest, cost.largest_block);
        held = fl_min(held + cost.own_block, FL_HUGE_SIZE);
        int64_t scratch = 2 * fl_min(cost.own_block, USUAL_PAGE);
        if (cost.own_block > 0)
            expanding = fl_max(expanding, cost.largest_block - cost.own_block + scratch);
    }
    return fl_max(largest, held + fl_size_product(fl_min(threads, route->ranges), expanding));
}

int64_t fl_plan_block_cost(const fl_plan *plan, int64_t threads) {
    int64_t most = 0;
    for (int64_t leaf = 0; leaf < fl_plan_route_count(plan); leaf++)
        most = fl_max(most, blocks_of_route(fl_plan_route(plan, leaf), threads));
    return most;
}
