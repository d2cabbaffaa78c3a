#include "steps/image_step.h"

typedef struct random_flip {
    fl_step base;
    double probability;
} random_flip;

static fl_status configure(fl_step *step, fl_arguments *arguments, fl_error *error) {
    static const fl_number_rule rule = {"a probability from 0 to 1", FL_OPTIONAL | FL_COUNT_OF(1),
                                        0, 1, false};
    fl_numbers probability = {1, {0.5}};
    FL_TRY(fl_argument_numbers(arguments, "p", &rule, &probability, error));
    ((random_flip *)step)->probability = probability.values[0];
    return FL_OK;
}

static fl_status bind(const fl_step *step, fl_type *type, fl_error *error) {
    fl_image_type image;
    FL_TRY(fl_image_type_of(type, &image, error));
    *type = fl_type_of_image(&image);
    return FL_OK;
}

static fl_status fold(const fl_step *step, fl_canvas *canvas, fl_random *random, fl_error *error) {
    if (fl_random_between(random, 0, 1) < ((const random_flip *)step)->probability)
        fl_canvas_flip(canvas, step->class == &fl_vertical_flip_class ? FL_DOWN : FL_ACROSS);
    return FL_OK;
}

#define FLIP_CLASS(class_name)                                                                     \
    {.name = (class_name),                                                                         \
     .size = sizeof(random_flip),                                                                  \
     .is_random = true,                                                                            \
     .run = fl_run_image_steps,                                                                    \
     .configure = configure,                                                                       \
     .bind = bind,                                                                                 \
     .fold = fold}

const fl_step_class fl_horizontal_flip_class = FLIP_CLASS("RandomHorizontalFlip");
const fl_step_class fl_vertical_flip_class = FLIP_CLASS("RandomVerticalFlip");
