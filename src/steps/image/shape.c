#include "steps/image/shape.h"

static fl_status bind(const fl_step *step, const fl_bind_context *context, fl_schema *results,
                      fl_step_traits *traits, fl_error *error) {
    fl_type type = {
        .dtype = FL_INT64, .ndim = 1, .shape = {fl_schema_type(context->inputs, 0)->ndim}};
    return fl_schema_add(results, context->into, &type, error);
}

static fl_status fold(const fl_step *step, fl_canvas *canvas, fl_random *random, fl_error *error) {
    return FL_OK;
}

/* The step is never saved, but computing a dataset's fingerprint calls every step's `save`. */
static void save(const fl_step *step, bool portable, fl_vector *out) {}

static const fl_image_step_class shape_class = {
    FL_IMAGE_FAMILY_MEMBER("shape", fl_step),
    .base.traits.joins_chain = true,
    .base.bind = bind,
    .base.run = fl_run_image_steps,
    .base.save = save,
    .fold = fold,
};

fl_status fl_shape_step_create(fl_step **out, fl_error *error) {
    fl_step *step = fl_step_allocate(&shape_class.base);
    return step ? fl_step_publish(step, FL_OK, out) : FL_OUT_OF_MEMORY(error);
}

bool fl_work_wants_shapes(const fl_step_work *work) {
    return work->chain[work->chain_length - 1].step->class == &shape_class.base;
}

void fl_work_set_shape(const fl_step_work *work, int64_t slot, const fl_type *image) {
    memcpy(fl_column_slot(work->outputs[0], slot), image->shape,
           (size_t)image->ndim * sizeof *image->shape);
}
