/* Lets a step read the compact form of a value, such as a mask's outlines, in place of the value.
 * The step that would expand the form is left out, unless something else wants its result.
 *
 * This is done whether or not that step is left out, because the two forms may give slightly
 * different results, and a column must not depend on which other columns are wanted. */
#include "plan/internal.h"

/* Another route may share the list of inputs, so it is copied and not changed in place. */
static void replace_first_input(fl_plan *plan, fl_operation *operation, int variable) {
    fl_bindings before = operation->inputs;
    operation->inputs = (fl_bindings){0};
    for (int i = 0; i < before.count; i++)
        fl_plan_bind(plan, &operation->inputs, i == 0 ? variable : fl_plan_bound(plan, before, i));
}

/* Gives the expander's input to the steps above it that take it. Sets `is_needed` if the expander's
 * result is still wanted. */
static fl_status bypass(fl_plan *plan, const fl_operation *expander, fl_vector *above,
                        bool *is_needed, fl_error *error) {
    int compact = fl_plan_bound(plan, expander->inputs, 0);
    int expanded = fl_plan_bound(plan, expander->outputs, 0);
    *is_needed = expanded < fl_schema_count(&plan->outputs);
    for (size_t i = 0; i < FL_VECTOR_COUNT(above, fl_pending_step); i++) {
        fl_operation *reader = &((fl_pending_step *)above->data)[i].operation;
        if (reader->traits->takes_compact_form &&
            fl_plan_bound(plan, reader->inputs, 0) == expanded)
            replace_first_input(plan, reader, compact);
        FL_TRY(fl_vector_check(&plan->bindings, error));
        *is_needed |= fl_plan_binds(plan, reader->inputs, expanded);
    }
    return FL_OK;
}

fl_status fl_plan_use_compact_forms(fl_plan *plan, const fl_pending_step *steps, int count,
                                    fl_vector *out, fl_error *error) {
    for (int i = 0; i < count; i++) {
        bool is_needed = true;
        if (steps[i].operation.traits->expands_compact_form)
            FL_TRY(bypass(plan, &steps[i].operation, out, &is_needed, error));
        if (is_needed)
            fl_vector_add(out, &steps[i], sizeof steps[i]);
    }
    return fl_vector_check(out, error);
}
