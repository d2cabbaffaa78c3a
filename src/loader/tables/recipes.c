/* Turns a plan's only route into a recipe, by asking each step what it does to a formula. Each
 * function returns false if that cannot be done. */
#include <stdlib.h>

#include "loader/tables/internal.h"
#include "table/cells.h"

typedef struct writer {
    const fl_plan *plan;
    fl_formula *formulas; /* For each variable that has one number or text in a row. */
    fl_recipe *recipe;
} writer;

static bool is_output(const writer *self, int variable) {
    return variable < fl_schema_count(&self->plan->outputs);
}

static bool define(const writer *self, int variable, fl_formula formula) {
    const fl_type *type = &fl_plan_variable(self->plan, variable)->type;
    self->formulas[variable] = formula;
    if (!fl_cells_hold_exactly(type->dtype) || type->ndim > 0)
        return false;
    return !is_output(self, variable) ||
           (!type->nullable && fl_recipe_add_scalar(self->recipe, variable, type->dtype, &formula));
}

static bool add_columnwise_step(const writer *self, const fl_operation *operation) {
    const fl_step *step = fl_operation_step(operation);
    for (int i = 0; i < operation->outputs.count; i++) {
        int result = fl_plan_bound(self->plan, operation->outputs, i);
        if (result == FL_NONE)
            continue;
        fl_formula formula = self->formulas[fl_plan_bound(self->plan, operation->inputs, i)];
        if (!step->class->amend_formula(step, i, &formula) || !define(self, result, formula))
            return false;
    }
    return true;
}

static bool add_joining_step(const writer *self, const fl_operation *operation) {
    int result = fl_plan_bound(self->plan, operation->outputs, 0);
    const fl_variable *joined = fl_plan_variable(self->plan, result);
    if (!is_output(self, result) || joined->type.dtype != FL_FLOAT32 || joined->readers.count > 0)
        return false;
    for (int i = 0; i < operation->inputs.count; i++) {
        const fl_formula *formula =
            &self->formulas[fl_plan_bound(self->plan, operation->inputs, i)];
        if (!fl_recipe_add_item(self->recipe, result, i, formula))
            return false;
    }
    return true;
}

static bool add_route(const writer *self, const fl_route *route) {
    for (int column = 0; column < route->columns.count; column++) {
        int variable = fl_plan_bound(self->plan, route->columns, column);
        fl_dtype dtype = fl_schema_type(&route->source->schema, column)->dtype;
        if (variable != FL_NONE && !define(self, variable, fl_formula_of_column(column, dtype)))
            return false;
    }
    for (int i = 0; i < fl_route_length(route); i++) {
        const fl_operation *operation = fl_route_operation(route, i);
        bool is_added = operation->traits->joins_inputs
                            ? add_joining_step(self, operation)
                            : fl_operation_step(operation)->class->amend_formula &&
                                  add_columnwise_step(self, operation);
        if (!is_added)
            return false;
    }
    return true;
}

static bool write_recipe(const fl_plan *plan, fl_recipe *recipe) {
    writer self = {plan, calloc((size_t)fl_plan_variable_count(plan), sizeof(fl_formula)), recipe};
    bool is_written = self.formulas && add_route(&self, fl_plan_route(plan, 0));
    free(self.formulas);
    return is_written;
}

static bool is_quick(const fl_recipe *recipe, const fl_source *source) {
    int64_t sample[FL_RECIPE_SAMPLE];
    for (int64_t i = 0; i < FL_RECIPE_SAMPLE; i++)
        sample[i] = (source->rows - 1) * i / (FL_RECIPE_SAMPLE - 1);
    const fl_table *table;
    return source->class->lend_table(source, sample, FL_RECIPE_SAMPLE, &table, NULL) == FL_OK &&
           fl_table_is_in_memory(table) && fl_recipe_is_quick(recipe, table, sample);
}

bool fl_recipe_from_plan(const fl_plan *plan, fl_recipe *recipe) {
    const fl_source *source = fl_plan_route(plan, 0)->source;
    return fl_plan_route_count(plan) == 1 && source->class->lend_table && source->rows > 0 &&
           write_recipe(plan, recipe) && is_quick(recipe, source);
}
