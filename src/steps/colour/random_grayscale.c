#include "image/canvas/colour.h"
#include "steps/image/image_step.h"

typedef struct random_grayscale {
    fl_step base;
    double probability;
} random_grayscale;

static fl_status configure(fl_step *step, fl_arguments *arguments, fl_error *error) {
    random_grayscale *self = (random_grayscale *)step;
    self->probability = 0.1;
    return fl_argument_probability(arguments, &self->probability, error);
}

static fl_status fold(const fl_step *step, fl_canvas *canvas, fl_random *random, fl_error *error) {
    return fl_happens(random, ((const random_grayscale *)step)->probability)
               ? fl_canvas_adjust(canvas, FL_SATURATION, 0, error)
               : FL_OK;
}

const fl_image_step_class fl_random_grayscale_class = {
    FL_IMAGE_STEP("RandomGrayscale", random_grayscale),
    .base.traits.is_random = true,
    .base.configure = configure,
    .base.bind_type = fl_bind_same_size,
    .fold = fold,
};
