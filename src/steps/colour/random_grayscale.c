#include "image/canvas/colour.h"
#include "steps/image/image_step.h"

typedef struct random_grayscale {
    fl_step base;
    double probability;
    bool follows_pillow;
} random_grayscale;

static fl_status configure(fl_step *step, fl_arguments *arguments, fl_error *error) {
    random_grayscale *self = (random_grayscale *)step;
    FL_TRY(fl_argument_flag(arguments, "follows_pillow", &self->follows_pillow, error));
    self->probability = 0.1;
    return fl_argument_probability(arguments, &self->probability, error);
}

static fl_status fold(const fl_step *step, fl_canvas *canvas, fl_random *random, fl_error *error) {
    const random_grayscale *self = (const random_grayscale *)step;
    fl_adjustment kind = self->follows_pillow ? FL_PILLOW_SATURATION : FL_SATURATION;
    return fl_happens(random, self->probability) ? fl_canvas_adjust(canvas, kind, 0, error) : FL_OK;
}

const fl_image_step_class fl_random_grayscale_class = {
    FL_IMAGE_STEP("RandomGrayscale", random_grayscale),
    .base.traits.is_random = true,
    .base.configure = configure,
    .base.bind_type = fl_bind_same_size,
    .fold = fold,
};
