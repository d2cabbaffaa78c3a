/* The step of materialize(). */
#include "passes/kept/steps.h"

/* A loader that reads less of the dataset than this makes the missing rows as it meets them. */
enum { LEAST_SHARE_TO_FILL = 16 };

static fl_status bind(const fl_step *step, const fl_bind_context *context, fl_schema *results,
                      fl_step_traits *traits, fl_error *error) {
    FL_TRY(fl_kept_step_bind(step, context, results, traits, error));
    /* The planner weighs fixed types itself. Images and files of any size are worth a task each. */
    for (int i = 0; i < fl_schema_count(results); i++) {
        const fl_type *type = fl_schema_type(results, i);
        traits->is_heavy |= !fl_type_is_fixed(type) && (type->ndim > 2 || type->dtype == FL_BYTES);
    }
    return FL_OK;
}

/* The dataset may have come from another machine, or the folder may have been cleared. */
static fl_status warm_up(const fl_step *step, int64_t rows, fl_workers *workers, fl_error *error) {
    const fl_keeper *keeper = ((const fl_kept_step *)step)->keeper;
    return rows < keeper->items / LEAST_SHARE_TO_FILL ? FL_OK
                                                      : fl_keeper_fill(keeper, workers, error);
}

static fl_status run(const fl_step *step, fl_step_work *work, fl_error *error) {
    return fl_kept_step_read((const fl_kept_step *)step, work, work->count, error);
}

static fl_status load(fl_reader *in, fl_step **out, fl_error *error) {
    return fl_kept_step_load(&fl_materialised_class, in, out, error);
}

const fl_step_class fl_materialised_class = {
    .name = "materialize",
    .size = sizeof(fl_kept_step),
    .traits = {.needs_ids = true, .keeps_time = true, .stores_rows = true},
    .bind = bind,
    .warm_up = warm_up,
    .run = run,
    .save = fl_kept_step_save,
    .load = load,
    .destroy = fl_kept_step_destroy,
};
