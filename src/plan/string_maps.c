/* Leaves a step's string map to the source, for each column of strings that nothing else reads. The
 * source then writes the step's result, and the operation skips that column. */
#include <stdlib.h>

#include "plan/internal.h"

/* Gives a list a range of its own, because another route may share its present range. */
static void unshare(fl_plan *plan, fl_bindings *bindings) {
    fl_bindings before = *bindings;
    *bindings = (fl_bindings){0};
    for (int i = 0; i < before.count; i++)
        fl_plan_bind(plan, bindings, fl_plan_bound(plan, before, i));
}

static void rebind(fl_plan *plan, fl_bindings bindings, int index, int variable) {
    ((int *)plan->bindings.data)[bindings.first + index] = variable;
}

static bool has_map(const fl_operation *operation) { return operation->traits->string_map.apply; }

static bool can_map(const fl_plan *plan, const fl_route *route, int column) {
    int index = fl_plan_bound(plan, route->columns, column);
    if (index < fl_schema_count(&plan->outputs))
        return false;
    const fl_variable *variable = fl_plan_variable(plan, index);
    const fl_type *type = fl_schema_type(&route->source->schema, column);
    return (type->dtype == FL_TEXT || type->dtype == FL_BYTES) && type->ndim == 0 &&
           variable->readers.count == 1 &&
           has_map(fl_route_operation(route, variable->readers.last_operation));
}

static void leave_to_source(fl_plan *plan, fl_route *route, int column) {
    fl_readers readers =
        fl_plan_variable(plan, fl_plan_bound(plan, route->columns, column))->readers;
    const fl_operation *operation = fl_route_operation(route, readers.last_operation);
    route->string_maps[column] = operation->traits->string_map;
    rebind(plan, route->columns, column,
           fl_plan_bound(plan, operation->outputs, readers.last_input));
    rebind(plan, operation->inputs, readers.last_input, FL_NONE);
    rebind(plan, operation->outputs, readers.last_input, FL_NONE);
}

fl_status fl_route_plan_string_maps(fl_plan *plan, fl_route *route, fl_error *error) {
    bool any = false;
    for (int column = 0; route->source->class->maps_strings && column < route->columns.count;
         column++)
        any |= can_map(plan, route, column);
    if (!any)
        return FL_OK;
    for (int i = 0; i < fl_route_length(route); i++) {
        if (has_map(fl_route_operation(route, i))) {
            unshare(plan, &fl_route_edit_operation(route, i)->inputs);
            unshare(plan, &fl_route_edit_operation(route, i)->outputs);
        }
    }
    FL_TRY(fl_vector_check(&plan->bindings, error));
    route->string_maps = calloc((size_t)route->columns.count, sizeof *route->string_maps);
    if (!route->string_maps)
        return FL_OUT_OF_MEMORY(error);
    for (int column = 0; column < route->columns.count; column++)
        if (can_map(plan, route, column))
            leave_to_source(plan, route, column);
    return FL_OK;
}
