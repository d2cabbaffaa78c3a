/* Applies steps to one value at a time, on the calling thread. There is no plan and no engine, so
 * this can come between two calls of the user's own code. Steps are chained as a plan would chain
 * them. */
#include <stdlib.h>

#include "base/numbers.h"
#include "feedline_front.h"
#include "steps/step.h"

/* Steps that share one pass, with the type of their result. */
typedef struct chain {
    fl_placed_step *steps;
    int length;
    const char *family; /* As `runs_chain_of` in the first step's traits. */
    fl_type result;
} chain;

struct fl_step_runner {
    fl_budget *budget; /* It has no limit, and serves only to reuse buffers. */
    int count;
    fl_step *steps[];
};

#define IDLE_MEMORY (64 * FL_MIB)

fl_status fl_step_runner_create(fl_step *const *steps, int count, fl_step_runner **out,
                                fl_error *error) {
    fl_step_runner *runner = calloc(1, sizeof *runner + (size_t)count * sizeof(fl_step *));
    if (!runner)
        return FL_OUT_OF_MEMORY(error);
    fl_status status = fl_budget_create(FL_HUGE_SIZE, &fl_system_allocator, &runner->budget, error);
    if (status != FL_OK) {
        fl_step_runner_release(runner);
        return status;
    }
    fl_budget_set_idle_limit(runner->budget, IDLE_MEMORY);
    for (; runner->count < count; runner->count++)
        runner->steps[runner->count] = fl_step_retain(steps[runner->count]);
    *out = runner;
    return FL_OK;
}

void fl_step_runner_release(fl_step_runner *runner) {
    if (!runner)
        return;
    for (int i = 0; i < runner->count; i++)
        fl_step_release(runner->steps[i]);
    fl_budget_release(runner->budget);
    free(runner);
}

/* Changes `type` into that of the step's result. */
static fl_status bind_step(const fl_step *step, fl_type *type, fl_step_traits *traits,
                           fl_error *error) {
    *traits = step->traits;
    if (!step->class->bind_type || step->class->address || traits->needs_boxes ||
        traits->is_unsettled || traits->scope != FL_SCOPE_ROWS)
        return FL_REFUSE(error, "%s cannot be applied to one value alone", step->class->name);
    fl_schema inputs = {0}, results = {0};
    fl_bind_context context = {.inputs = &inputs, .into = "value", .rows = 1, .ids = 1};
    fl_status status = fl_schema_add(&inputs, context.into, type, error);
    if (status == FL_OK)
        status = step->class->bind(step, &context, &results, traits, error);
    if (status == FL_OK)
        *type = *fl_schema_type(&results, 0);
    fl_schema_free(&inputs);
    fl_schema_free(&results);
    return status;
}

/* Replaces the column with the chain's result, even after a failure, and empties the chain. */
static fl_status run_chain(chain *self, fl_budget *budget, uint64_t key, fl_column *column,
                           fl_error *error) {
    if (self->length == 0)
        return FL_OK;
    fl_column input = *column, *inputs[] = {&input};
    *column = (fl_column){0};
    fl_step_work work = {.count = 1,
                         .slots = &(int64_t){0},
                         .keys = &key,
                         .inputs = inputs,
                         .input_count = 1,
                         .outputs = &column,
                         .chain = self->steps,
                         .chain_length = self->length,
                         .budget = budget};
    const fl_step *first = self->steps[0].step;
    fl_status status = fl_column_init(column, &self->result, 1, false, budget, error);
    if (status == FL_OK)
        status = first->class->run(first, &work, error);
    fl_column_free(&input);
    self->length = 0;
    return status;
}

static fl_status run_steps(const fl_step_runner *runner, uint64_t key, chain *pending,
                           fl_column *column, fl_error *error) {
    fl_type type = column->type;
    uint64_t salt = 0;
    for (int i = 0; i < runner->count; i++) {
        const fl_step *step = runner->steps[i];
        fl_step_traits traits;
        FL_TRY(bind_step(step, &type, &traits, error));
        if (!traits.joins_chain || !fl_step_class_is_in(step->class, pending->family))
            FL_TRY(run_chain(pending, runner->budget, key, column, error));
        if (pending->length == 0)
            pending->family = traits.runs_chain_of;
        salt += traits.is_random;
        pending->steps[pending->length++] = (fl_placed_step){step, salt};
        pending->result = type;
    }
    return run_chain(pending, runner->budget, key, column, error);
}

static fl_status copy_into_column(const fl_array *value, fl_budget *budget, fl_column *column,
                                  fl_error *error) {
    if (value->ndim < 0 || value->ndim > FL_MAX_DIMS)
        return FL_REFUSE(error, "a value cannot have %d dimensions", value->ndim);
    fl_type type = {.dtype = value->dtype, .ndim = value->ndim};
    memcpy(type.shape, value->shape, sizeof type.shape);
    FL_TRY(fl_column_init(column, &type, 1, false, budget, error));
    return fl_column_set(column, 0, value, error);
}

fl_status fl_step_runner_apply(const fl_step_runner *runner, const fl_array *value, uint64_t key,
                               fl_array *out, fl_error *error) {
    chain pending = {.steps = calloc((size_t)runner->count + 1, sizeof(fl_placed_step))};
    if (!pending.steps)
        return FL_OUT_OF_MEMORY(error);
    fl_column column = {0};
    fl_status status = copy_into_column(value, runner->budget, &column, error);
    if (status == FL_OK)
        status = run_steps(runner, key, &pending, &column, error);
    if (status == FL_OK) {
        *out = fl_column_get(&column, 0);
        fl_buffer_retain(out->owner);
    }
    fl_column_free(&column);
    free(pending.steps);
    return status;
}
