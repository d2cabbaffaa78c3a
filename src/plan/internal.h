/* What the planner's files share. Only they change a plan, and only while it is being built. */
#pragma once

#include "plan/plan.h"

static inline fl_variable *fl_plan_edit_variable(fl_plan *plan, int variable) {
    return (fl_variable *)plan->variables.data + variable;
}

static inline fl_route *fl_plan_edit_route(fl_plan *plan, int64_t leaf) {
    return (fl_route *)plan->routes.data + leaf;
}

static inline fl_operation *fl_route_edit_operation(fl_route *route, int index) {
    return (fl_operation *)route->operations.data + index;
}

/* Appends a variable to a list, which must be empty or the last that was appended to. */
void fl_plan_bind(fl_plan *plan, fl_bindings *bindings, int variable);
/* Returns whether the variable is in the list. */
bool fl_plan_binds(const fl_plan *plan, fl_bindings bindings, int variable);

/* A step on the way from the root to a leaf, before it is known whether it joins a chain. */
typedef struct fl_pending_step {
    fl_placed_step placed;
    fl_operation operation; /* Its `chain` and `expired` are still empty. */
} fl_pending_step;

/* Copies one route's steps to `out`, with the changes that compact_forms.c describes. The caller
 * frees `out`, even after a failure. */
FL_CHECKED fl_status fl_plan_use_compact_forms(fl_plan *plan, const fl_pending_step *steps,
                                               int count, fl_vector *out, fl_error *error);
/* Adds the route of the next leaf. The steps are in order from the root down. */
FL_CHECKED fl_status fl_plan_add_route(fl_plan *plan, const fl_source *source, fl_bindings columns,
                                       const fl_pending_step *steps, int count, fl_error *error);

/* Sets the route's `string_maps`, once its operations and its variables' readers are known. */
FL_CHECKED fl_status fl_route_plan_string_maps(fl_plan *plan, fl_route *route, fl_error *error);

/* Returns whether a table can stand in for a step that has a level table and these types. */
bool fl_table_can_scale(const fl_type *input, const fl_type *result);
/* Returns whether the scaler can make this output from rows of the type `input`. */
bool fl_scaler_takes(fl_scaler scaler, const fl_variable *output, const fl_type *input);
/* Sets the scaling's `axis`, and its `table` or its `arithmetic`. */
FL_CHECKED fl_status fl_deferred_scaling_prepare(fl_deferred_scaling *scaling, fl_error *error);
