#include "steps/general/freeze.h"

static fl_status bind(const fl_step *step, const fl_bind_context *context, fl_schema *results,
                      fl_step_traits *traits, fl_error *error) {
    return fl_schema_add_all(results, context->inputs, error);
}

static bool has_row(const fl_step *step, fl_column *const *wanted, int64_t id) { return false; }

static fl_status run(const fl_step *step, fl_step_work *work, fl_error *error) {
    for (; work->done < work->count; work->done++) {
        int64_t slot = work->slots[work->done];
        for (int i = 0; i < work->input_count; i++)
            if (work->outputs[i])
                FL_TRY(fl_column_copy_row(work->outputs[i], slot, work->inputs[i], slot, error));
    }
    return FL_OK;
}

static void save(const fl_step *step, bool portable, fl_vector *out) {}

static fl_status load(fl_reader *in, fl_step **out, fl_error *error) {
    *out = fl_step_allocate(&fl_freeze_class);
    return *out ? FL_OK : FL_OUT_OF_MEMORY(error);
}

const fl_step_class fl_freeze_class = {
    .name = "freeze",
    .size = sizeof(fl_step),
    .traits = {.needs_ids = true,
               .takes_nulls = true,
               .takes_nested = true,
               .is_columnwise = true,
               .keeps_time = true},
    .bind = bind,
    .run = run,
    .has_row = has_row,
    .save = save,
    .load = load,
};
