/* RandAugment and TrivialAugmentWide. Both draw from the same fourteen operations. */
#include "steps/policies/operations.h"

typedef struct rand_augment {
    fl_policy policy;
    double operations, bins;
    double magnitude; /* negative if each image draws its own */
} rand_augment;

static fl_status configure_both(rand_augment *self, fl_arguments *arguments, fl_error *error) {
    static const fl_number_rule rule = {"a whole number from 2 up", FL_OPTIONAL | FL_COUNT_OF(1), 2,
                                        1e6, true};
    self->bins = 31;
    FL_TRY(fl_argument_number(arguments, "num_magnitude_bins", &rule, &self->bins, error));
    return fl_argument_warp(arguments, false, &self->policy.warps, error);
}

static fl_status configure_rand(fl_step *step, fl_arguments *arguments, fl_error *error) {
    static const fl_number_rule rule = {"a whole number from 0 up", FL_OPTIONAL | FL_COUNT_OF(1), 0,
                                        1e6, true};
    rand_augment *self = (rand_augment *)step;
    self->policy.most = fl_usual_strengths;
    self->operations = 2;
    self->magnitude = 9;
    FL_TRY(configure_both(self, arguments, error));
    FL_TRY(fl_argument_number(arguments, "num_ops", &rule, &self->operations, error));
    FL_TRY(fl_argument_number(arguments, "magnitude", &rule, &self->magnitude, error));
    if (self->magnitude >= self->bins)
        return FL_REFUSE(error,
                         "magnitude is %g, but must be below num_magnitude_bins, which is %g",
                         self->magnitude, self->bins);
    return FL_OK;
}

static fl_status configure_trivial(fl_step *step, fl_arguments *arguments, fl_error *error) {
    rand_augment *self = (rand_augment *)step;
    self->policy.most = (fl_strengths){
        .shear = 0.99, .shift_pixels = 32, .degrees = 135, .factor = 0.99, .bits_lost = 6};
    self->operations = 1;
    self->magnitude = -1;
    return configure_both(self, arguments, error);
}

static fl_status fold(const fl_step *step, fl_canvas *canvas, fl_random *random, fl_error *error) {
    const rand_augment *self = (const rand_augment *)step;
    for (int64_t i = 0; i < (int64_t)self->operations; i++) {
        fl_augmentation chosen = (fl_augmentation)fl_random_below(random, FL_AUGMENT_INVERT);
        double magnitude = self->magnitude >= 0
                               ? self->magnitude
                               : (double)fl_random_below(random, (int64_t)self->bins);
        double share = fl_draw_sign(random) * magnitude / (self->bins - 1);
        FL_TRY(fl_augment(&self->policy, canvas, chosen, share, random, error));
    }
    return FL_OK;
}

#define AUGMENT_CLASS(class_name, configure_it)                                                    \
    {FL_GEOMETRY_STEP(class_name, rand_augment), .base.traits.is_random = true,                    \
     .base.configure = (configure_it), .base.bind_type = fl_bind_policy, .fold = fold}

const fl_image_step_class fl_rand_augment_class = AUGMENT_CLASS("RandAugment", configure_rand);
const fl_image_step_class fl_trivial_augment_class =
    AUGMENT_CLASS("TrivialAugmentWide", configure_trivial);
