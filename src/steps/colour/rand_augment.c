/* RandAugment and TrivialAugmentWide. Both draw from the same fourteen operations. */
#include <math.h>

#include "image/canvas/colour.h"
#include "steps/image/image_step.h"

typedef enum operation {
    IDENTITY,
    SHEAR_ACROSS,
    SHEAR_DOWN,
    SHIFT_ACROSS,
    SHIFT_DOWN,
    ROTATE,
    BRIGHTNESS,
    SATURATION,
    CONTRAST,
    SHARPNESS,
    POSTERIZE,
    SOLARIZE,
    AUTO_CONTRAST,
    EQUALIZE,
    OPERATIONS
} operation;

/* The strength of each kind of operation at the highest magnitude. */
typedef struct strengths {
    double shear, shift_pixels, shift_share, degrees, factor, bits_lost;
} strengths;

typedef struct rand_augment {
    fl_step base;
    strengths most;
    double operations, bins;
    double magnitude; /* negative if each image draws its own */
    fl_warp_style style;
    int fill_count;
} rand_augment;

static fl_status configure_both(rand_augment *self, fl_arguments *arguments, fl_error *error) {
    static const fl_number_rule rule = {"a whole number from 2 up", FL_OPTIONAL | FL_COUNT_OF(1), 2,
                                        1e6, true};
    self->bins = 31;
    FL_TRY(fl_argument_number(arguments, "num_magnitude_bins", &rule, &self->bins, error));
    return fl_argument_warp(arguments, false, &self->style, &self->fill_count, error);
}

static fl_status configure_rand(fl_step *step, fl_arguments *arguments, fl_error *error) {
    static const fl_number_rule rule = {"a whole number from 0 up", FL_OPTIONAL | FL_COUNT_OF(1), 0,
                                        1e6, true};
    rand_augment *self = (rand_augment *)step;
    self->most = (strengths){.shear = 0.3,
                             .shift_pixels = 0,
                             .shift_share = 150.0 / 331,
                             .degrees = 30,
                             .factor = 0.9,
                             .bits_lost = 4};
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
    self->most = (strengths){.shear = 0.99,
                             .shift_pixels = 32,
                             .shift_share = 0,
                             .degrees = 135,
                             .factor = 0.99,
                             .bits_lost = 6};
    self->operations = 1;
    self->magnitude = -1;
    return configure_both(self, arguments, error);
}

static fl_status bind_type(const fl_step *step, fl_type *type, fl_error *error) {
    return fl_bind_values("fill", ((const rand_augment *)step)->fill_count, type, error);
}

/* `share` is a fraction of the full strength, from -1 to 1. Shears are about the top left
 * corner. */
static fl_status warp(const rand_augment *self, fl_canvas *canvas, operation chosen, double share,
                      fl_error *error) {
    const strengths *most = &self->most;
    fl_direction direction = chosen == SHEAR_DOWN || chosen == SHIFT_DOWN ? FL_DOWN : FL_ACROSS;
    double length = (double)fl_canvas_length(canvas, direction);
    fl_affine affine = {.scale = 1};
    fl_warp_style style = self->style;
    style.has_centre = chosen <= SHEAR_DOWN;
    if (chosen == ROTATE)
        affine.angle = share * most->degrees;
    else if (style.has_centre)
        affine.shear[direction] = atan(share * most->shear) * 180 / M_PI;
    else
        affine.shift[direction] = trunc(share * (most->shift_pixels + most->shift_share * length));
    if (chosen == SHIFT_ACROSS || chosen == SHIFT_DOWN)
        style.filter = FL_FILTER_NEAREST; /* a shift by whole pixels needs no filter */
    return fl_canvas_warp(canvas, &affine, &style, error);
}

static fl_status apply(const rand_augment *self, fl_canvas *canvas, operation chosen, double share,
                       fl_error *error) {
    double factor = 1 + share * self->most.factor;
    switch (chosen) {
    case IDENTITY: return FL_OK;
    case BRIGHTNESS: return fl_canvas_adjust(canvas, FL_BRIGHTNESS, factor, error);
    case SATURATION: return fl_canvas_adjust(canvas, FL_SATURATION, factor, error);
    case CONTRAST: return fl_canvas_adjust(canvas, FL_CONTRAST, factor, error);
    case SHARPNESS: return fl_canvas_adjust(canvas, FL_SHARPNESS, factor, error);
    case POSTERIZE:
        return fl_canvas_adjust(canvas, FL_POSTERIZE, rint(8 - fabs(share) * self->most.bits_lost),
                                error);
    case SOLARIZE:
        return fl_canvas_adjust(canvas, FL_SOLARIZE, 255 * (1 - fabs(share)) - 1e-9, error);
    case AUTO_CONTRAST: return fl_canvas_adjust(canvas, FL_AUTO_CONTRAST, 0, error);
    case EQUALIZE: return fl_canvas_adjust(canvas, FL_EQUALIZE, 0, error);
    default: return warp(self, canvas, chosen, share, error);
    }
}

static fl_status fold(const fl_step *step, fl_canvas *canvas, fl_random *random, fl_error *error) {
    const rand_augment *self = (const rand_augment *)step;
    for (int64_t i = 0; i < (int64_t)self->operations; i++) {
        operation chosen = (operation)fl_random_below(random, OPERATIONS);
        double magnitude = self->magnitude >= 0
                               ? self->magnitude
                               : (double)fl_random_below(random, (int64_t)self->bins);
        double sign = fl_happens(random, 0.5) ? -1 : 1;
        FL_TRY(apply(self, canvas, chosen, sign * magnitude / (self->bins - 1), error));
    }
    return FL_OK;
}

#define AUGMENT_CLASS(class_name, configure_it)                                                    \
    {FL_IMAGE_STEP(class_name, rand_augment), .base.traits.is_random = true,                       \
     .base.configure = (configure_it), .base.bind_type = bind_type, .fold = fold}

const fl_image_step_class fl_rand_augment_class = AUGMENT_CLASS("RandAugment", configure_rand);
const fl_image_step_class fl_trivial_augment_class =
    AUGMENT_CLASS("TrivialAugmentWide", configure_trivial);
