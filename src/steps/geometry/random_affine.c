/* RandomAffine and RandomRotation. As in torchvision, their angles turn in opposite directions.
 * Only RandomRotation can expand the image to fit. */
#include <math.h>

#include "steps/image/image_step.h"

typedef struct random_affine {
    fl_step base;
    fl_interval degrees, scale, shear[2];
    fl_numbers translate;
    fl_warp_options options;
} random_affine;

static fl_status configure_turning(random_affine *self, fl_arguments *arguments, fl_error *error) {
    static const fl_number_rule rule = {"a number from 0 up, or the least and the most",
                                        FL_COUNT_OF(1) | FL_COUNT_OF(2), -1e6, 1e6, false};
    self->scale = (fl_interval){1, 1};
    FL_TRY(fl_argument_interval(arguments, "degrees", &rule, &self->degrees, error));
    return fl_argument_warp(arguments, true, &self->options, error);
}

static fl_status configure_rotation(fl_step *step, fl_arguments *arguments, fl_error *error) {
    random_affine *self = (random_affine *)step;
    FL_TRY(configure_turning(self, arguments, error));
    self->degrees = (fl_interval){-self->degrees.high, -self->degrees.low};
    return fl_argument_flag(arguments, "expand", &self->options.style.expands, error);
}

static fl_status configure_affine(fl_step *step, fl_arguments *arguments, fl_error *error) {
    enum { TWO = FL_OPTIONAL | FL_COUNT_OF(2) };
    static const fl_number_rule translate_rule = {"two shares from 0 to 1: across and down", TWO, 0,
                                                  1, false};
    static const fl_number_rule scale_rule = {"two positive numbers: the least and the most", TWO,
                                              1e-6, 1e6, false};
    static const fl_number_rule shear_rule = {"one, two or four angles between -90 and 90",
                                              TWO | FL_COUNT_OF(1) | FL_COUNT_OF(4), -89.999,
                                              89.999, false};
    random_affine *self = (random_affine *)step;
    fl_numbers shear = {0};
    FL_TRY(configure_turning(self, arguments, error));
    FL_TRY(fl_argument_numbers(arguments, "translate", &translate_rule, &self->translate, error));
    FL_TRY(fl_argument_interval(arguments, "scale", &scale_rule, &self->scale, error));
    FL_TRY(fl_argument_numbers(arguments, "shear", &shear_rule, &shear, error));
    const double *angles = shear.values;
    self->shear[0] = shear.count == 1 ? (fl_interval){-angles[0], angles[0]}
                                      : (fl_interval){angles[0], angles[1]};
    self->shear[1] = (fl_interval){angles[2], angles[3]};
    FL_TRY(fl_check_order("shear", self->shear[0], error));
    return fl_check_order("shear", self->shear[1], error);
}

static fl_status bind_type(const fl_step *step, fl_type *type, fl_error *error) {
    const random_affine *self = (const random_affine *)step;
    FL_TRY(fl_bind_values("fill", self->options.fill_count, type, error));
    return self->options.style.expands ? fl_bind_size(type, FL_UNEVEN, FL_UNEVEN, error) : FL_OK;
}

static fl_status fold(const fl_step *step, fl_canvas *canvas, fl_random *random, fl_error *error) {
    const random_affine *self = (const random_affine *)step;
    fl_affine affine = {fl_draw(random, self->degrees)};
    affine.scale = fl_draw(random, self->scale);
    for (int i = 0; i < 2; i++) {
        double most = self->translate.values[i] * (double)fl_canvas_length(canvas, (fl_direction)i);
        affine.shift[i] = rint(fl_random_between(random, -most, most));
        affine.shear[i] = fl_draw(random, self->shear[i]);
    }
    fl_warp_style style = fl_draw_warp_style(random, &self->options);
    return fl_canvas_warp(canvas, &affine, &style, error);
}

#define AFFINE_CLASS(class_name, configure_it)                                                     \
    {FL_GEOMETRY_STEP(class_name, random_affine), .base.traits.is_random = true,                   \
     .base.configure = (configure_it), .base.bind_type = bind_type, .fold = fold}

const fl_image_step_class fl_random_affine_class = AFFINE_CLASS("RandomAffine", configure_affine);
const fl_image_step_class fl_random_rotation_class =
    AFFINE_CLASS("RandomRotation", configure_rotation);
