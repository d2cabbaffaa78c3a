#include "steps/image/image_step.h"

typedef struct random_flip {
    fl_step base;
    fl_direction direction;
    double probability;
} random_flip;

static fl_status configure(random_flip *self, fl_direction direction, fl_arguments *arguments,
                           fl_error *error) {
    self->direction = direction;
    self->probability = 0.5;
    return fl_argument_probability(arguments, &self->probability, error);
}

static fl_status configure_horizontal(fl_step *step, fl_arguments *arguments, fl_error *error) {
    return configure((random_flip *)step, FL_ACROSS, arguments, error);
}

static fl_status configure_vertical(fl_step *step, fl_arguments *arguments, fl_error *error) {
    return configure((random_flip *)step, FL_DOWN, arguments, error);
}

static fl_status fold(const fl_step *step, fl_canvas *canvas, fl_random *random, fl_error *error) {
    const random_flip *self = (const random_flip *)step;
    if (fl_happens(random, self->probability))
        fl_canvas_flip(canvas, self->direction);
    return FL_OK;
}

const fl_image_step_class fl_horizontal_flip_class = {
    FL_GEOMETRY_STEP("RandomHorizontalFlip", random_flip),
    .base.traits.is_random = true,
    .base.traits.flips = true,
    .base.configure = configure_horizontal,
    .base.bind_type = fl_bind_any_pixels,
    .fold = fold,
};

const fl_image_step_class fl_vertical_flip_class = {
    FL_GEOMETRY_STEP("RandomVerticalFlip", random_flip),
    .base.traits.is_random = true,
    .base.traits.flips = true,
    .base.configure = configure_vertical,
    .base.bind_type = fl_bind_any_pixels,
    .fold = fold,
};
