#include "base/json.h"
#include "steps/image/inner_steps.h"

typedef struct random_apply {
    fl_step base;
    double probability;
    fl_inner_steps steps;
} random_apply;

static fl_status configure(fl_step *step, fl_arguments *arguments, fl_error *error) {
    random_apply *self = (random_apply *)step;
    self->probability = 0.5;
    FL_TRY(fl_argument_probability(arguments, &self->probability, error));
    const json_t *list = json_object_get(arguments->remaining, "transforms");
    if (json_array_size(list) == 0)
        return FL_REFUSE(error, "transforms must be a list of steps");
    FL_TRY(fl_inner_steps_init(&self->steps, list, step, error));
    json_object_del(arguments->remaining, "transforms");
    return FL_OK;
}

static void destroy(fl_step *step) { fl_inner_steps_free(&((random_apply *)step)->steps); }

static fl_status bind_type(const fl_step *step, fl_type *type, fl_error *error) {
    FL_TRY(fl_bind_any_pixels(step, type, error));
    fl_type applied = *type;
    FL_TRY(fl_inner_steps_bind(&((const random_apply *)step)->steps, &applied, error));
    fl_type_allow_alternative(type, &applied);
    return FL_OK;
}

static fl_status fold(const fl_step *step, fl_canvas *canvas, fl_random *random, fl_error *error) {
    const random_apply *self = (const random_apply *)step;
    if (!fl_happens(random, self->probability))
        return FL_OK;
    return fl_inner_steps_fold(&self->steps, canvas, random, error);
}

const fl_image_step_class fl_random_apply_class = {
    FL_IMAGE_STEP("RandomApply", random_apply),
    .base.traits.is_random = true,
    .base.configure = configure,
    .base.bind_type = bind_type,
    .base.destroy = destroy,
    .fold = fold,
};
