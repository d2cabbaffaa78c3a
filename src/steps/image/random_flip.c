#include "steps/image/image_step.h"

typedef struct random_flip {
    fl_step base;
    double probability;
} random_flip;

static fl_status configure(fl_step *step, fl_arguments *arguments, fl_error *error) {
    random_flip *self = (random_flip *)step;
    self->probability = 0.5;
    return fl_argument_probability(arguments, &self->probability, error);
}

static fl_status fold(const fl_step *step, fl_canvas *canvas, fl_random *random, fl_error *error) {
    if (fl_happens(random, ((const random_flip *)step)->probability))
        fl_canvas_flip(canvas, step->class == &fl_vertical_flip_class ? FL_DOWN : FL_ACROSS);
    return FL_OK;
}

#define FLIP_CLASS(class_name)                                                                     \
    {.name = (class_name),                                                                         \
     .size = sizeof(random_flip),                                                                  \
     .is_random = true,                                                                            \
     .run = fl_run_image_steps,                                                                    \
     .configure = configure,                                                                       \
     .bind = fl_bind_same_size,                                                                    \
     .fold = fold}

const fl_step_class fl_horizontal_flip_class = FLIP_CLASS("RandomHorizontalFlip");
const fl_step_class fl_vertical_flip_class = FLIP_CLASS("RandomVerticalFlip");
