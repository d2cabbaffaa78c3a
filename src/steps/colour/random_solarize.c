#include "image/canvas/colour.h"
#include "steps/image/image_step.h"

typedef struct random_solarize {
    fl_step base;
    double threshold, probability;
} random_solarize;

static fl_status configure(fl_step *step, fl_arguments *arguments, fl_error *error) {
    static const fl_number_rule rule = {"a level from 0 to 255", FL_COUNT_OF(1), 0, 255, false};
    random_solarize *self = (random_solarize *)step;
    self->probability = 0.5;
    FL_TRY(fl_argument_number(arguments, "threshold", &rule, &self->threshold, error));
    return fl_argument_probability(arguments, &self->probability, error);
}

static fl_status fold(const fl_step *step, fl_canvas *canvas, fl_random *random, fl_error *error) {
    const random_solarize *self = (const random_solarize *)step;
    return fl_happens(random, self->probability)
               ? fl_canvas_adjust(canvas, FL_SOLARIZE, self->threshold, error)
               : FL_OK;
}

const fl_image_step_class fl_random_solarize_class = {
    FL_IMAGE_STEP("RandomSolarize", random_solarize),
    .base.traits.is_random = true,
    .base.configure = configure,
    .base.bind_type = fl_bind_same_size,
    .fold = fold,
};
