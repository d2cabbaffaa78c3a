/* The column that says which of a mix's datasets a row came from. */
#include "steps/step.h"

typedef struct tag_step {
    fl_step base;
    int64_t number;
} tag_step;

fl_status fl_tag_step_create(int64_t number, fl_step **out, fl_error *error) {
    tag_step *self = fl_step_allocate(&fl_tag_class);
    if (!self)
        return FL_OUT_OF_MEMORY(error);
    self->number = number;
    fl_type type = {.dtype = FL_INT64};
    return fl_step_publish(&self->base,
                           fl_schema_add(&self->base.results, FL_TAG_COLUMN, &type, error), out);
}

static fl_status run(const fl_step *step, fl_step_work *work, fl_error *error) {
    for (int64_t i = 0; i < work->count; i++)
        *(int64_t *)fl_column_slot(work->outputs[0], work->slots[i]) =
            ((const tag_step *)step)->number;
    return FL_OK;
}

static void save(const fl_step *step, bool portable, fl_vector *out) {
    fl_write_number(out, ((const tag_step *)step)->number);
}

static fl_status load(fl_reader *in, fl_step **out, fl_error *error) {
    return fl_tag_step_create(fl_read_number(in), out, error);
}

const fl_step_class fl_tag_class = {
    .name = "tag",
    .size = sizeof(tag_step),
    .run = run,
    .save = save,
    .load = load,
};
