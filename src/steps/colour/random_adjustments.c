/* The steps that make one adjustment of colours, by a fixed amount, with probability `p`. */
#include "image/canvas/colour.h"
#include "steps/image/image_step.h"

typedef struct random_adjustment {
    fl_step base;
    fl_adjustment kind;
    double amount, probability;
} random_adjustment;

/* `name` is the argument that gives the amount, or NULL if this kind has no amount. */
static fl_status configure(fl_step *step, fl_adjustment kind, const char *name,
                           const fl_number_rule *rule, fl_arguments *arguments, fl_error *error) {
    random_adjustment *self = (random_adjustment *)step;
    self->kind = kind;
    self->probability = 0.5;
    if (name)
        FL_TRY(fl_argument_number(arguments, name, rule, &self->amount, error));
    return fl_argument_probability(arguments, &self->probability, error);
}

static fl_status configure_posterize(fl_step *step, fl_arguments *arguments, fl_error *error) {
    static const fl_number_rule rule = {"a whole number from 0 to 8", FL_COUNT_OF(1), 0, 8, true};
    return configure(step, FL_POSTERIZE, "bits", &rule, arguments, error);
}

static fl_status configure_sharpness(fl_step *step, fl_arguments *arguments, fl_error *error) {
    static const fl_number_rule rule = {"a number from 0 to 100", FL_COUNT_OF(1), 0, 100, false};
    return configure(step, FL_SHARPNESS, "sharpness_factor", &rule, arguments, error);
}

static fl_status configure_autocontrast(fl_step *step, fl_arguments *arguments, fl_error *error) {
    return configure(step, FL_AUTO_CONTRAST, NULL, NULL, arguments, error);
}

static fl_status configure_equalize(fl_step *step, fl_arguments *arguments, fl_error *error) {
    return configure(step, FL_EQUALIZE, NULL, NULL, arguments, error);
}

static fl_status fold(const fl_step *step, fl_canvas *canvas, fl_random *random, fl_error *error) {
    const random_adjustment *self = (const random_adjustment *)step;
    return fl_happens(random, self->probability)
               ? fl_canvas_adjust(canvas, self->kind, self->amount, error)
               : FL_OK;
}

#define ADJUSTMENT_CLASS(class_name, configure_it)                                                 \
    {FL_IMAGE_STEP(class_name, random_adjustment), .base.traits.is_random = true,                  \
     .base.configure = (configure_it), .base.bind_type = fl_bind_same_size, .fold = fold}

const fl_image_step_class fl_random_posterize_class =
    ADJUSTMENT_CLASS("RandomPosterize", configure_posterize);
const fl_image_step_class fl_random_sharpness_class =
    ADJUSTMENT_CLASS("RandomAdjustSharpness", configure_sharpness);
const fl_image_step_class fl_random_autocontrast_class =
    ADJUSTMENT_CLASS("RandomAutocontrast", configure_autocontrast);
const fl_image_step_class fl_random_equalize_class =
    ADJUSTMENT_CLASS("RandomEqualize", configure_equalize);
