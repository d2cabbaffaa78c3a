#include "image/canvas/colour.h"
#include "steps/image/image_step.h"

typedef struct gaussian_blur {
    fl_step base;
    int64_t sizes[2];
    fl_interval sigma;
} gaussian_blur;

static fl_status configure(fl_step *step, fl_arguments *arguments, fl_error *error) {
    static const fl_number_rule size_rule = {"an odd number up to 1023, or two: across and down",
                                             FL_COUNT_OF(1) | FL_COUNT_OF(2), 1, FL_LARGEST_BLUR,
                                             true};
    static const fl_number_rule sigma_rule = {"a positive number, or the least and the most",
                                              FL_OPTIONAL | FL_COUNT_OF(1) | FL_COUNT_OF(2), 1e-9,
                                              1e9, false};
    gaussian_blur *self = (gaussian_blur *)step;
    fl_numbers sizes, sigma = {2, {0.1, 2}};
    FL_TRY(fl_argument_numbers(arguments, "kernel_size", &size_rule, &sizes, error));
    FL_TRY(fl_argument_numbers(arguments, "sigma", &sigma_rule, &sigma, error));
    self->sigma = (fl_interval){sigma.values[0], sigma.values[sigma.count - 1]};
    for (int i = 0; i < 2; i++) {
        self->sizes[i] = (int64_t)sizes.values[i % sizes.count];
        if (self->sizes[i] % 2 == 0)
            return FL_REFUSE(error, "kernel_size must be odd, not %lld", (long long)self->sizes[i]);
    }
    step->traits.is_random = self->sigma.low != self->sigma.high;
    return fl_check_order("sigma", self->sigma, error);
}

static fl_status fold(const fl_step *step, fl_canvas *canvas, fl_random *random, fl_error *error) {
    const gaussian_blur *self = (const gaussian_blur *)step;
    return fl_canvas_blur(canvas, self->sizes, fl_draw(random, self->sigma), error);
}

const fl_image_step_class fl_gaussian_blur_class = {
    FL_IMAGE_STEP("GaussianBlur", gaussian_blur),
    .base.configure = configure,
    .base.bind_type = fl_bind_same_size,
    .fold = fold,
};
