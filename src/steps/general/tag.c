#include "steps/general/tag.h"

extern const fl_step_class fl_tag_class;

typedef struct tag_step {
    fl_step base;
    int64_t number;
} tag_step;

fl_status fl_tag_step_create(int64_t number, fl_step **out, fl_error *error) {
    tag_step *self = fl_step_allocate(&fl_tag_class);
    if (!self)
        return FL_OUT_OF_MEMORY(error);
    self->number = number;
    *out = &self->base;
    return FL_OK;
}

static fl_status bind(const fl_step *step, const fl_bind_context *context, fl_schema *results,
                      fl_step_traits *traits, fl_error *error) {
    return fl_schema_add(results, FL_TAG_COLUMN, &(fl_type){.dtype = FL_INT64}, error);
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
    .traits.marks_origin = true,
    .bind = bind,
    .run = run,
    .save = save,
    .load = load,
};
