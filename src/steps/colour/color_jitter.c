#include "image/canvas/colour.h"
#include "steps/image/image_step.h"

enum { KINDS = FL_HUE + 1 };

typedef struct color_jitter {
    fl_step base;
    fl_interval amounts[KINDS]; /* indexed by fl_adjustment */
    bool follows_pillow;
} color_jitter;

static double neutral(int kind) { return kind == FL_HUE ? 0 : 1; }

static fl_status configure(fl_step *step, fl_arguments *arguments, fl_error *error) {
    enum { ONE_OR_TWO = FL_OPTIONAL | FL_COUNT_OF(1) | FL_COUNT_OF(2) };
    static const char *const names[KINDS] = {"brightness", "contrast", "saturation", "hue"};
    static const fl_number_rule factor_rule = {
        "a number from 0 up, or the least and the most factor", ONE_OR_TWO, 0, 1e6, false};
    static const fl_number_rule hue_rule = {"a number from 0 to 0.5, or two from -0.5 to 0.5",
                                            ONE_OR_TWO, -0.5, 0.5, false};
    color_jitter *self = (color_jitter *)step;
    for (int kind = 0; kind < KINDS; kind++) {
        fl_interval *amount = &self->amounts[kind];
        *amount = (fl_interval){neutral(kind), neutral(kind)};
        FL_TRY(fl_argument_interval(arguments, names[kind],
                                    kind == FL_HUE ? &hue_rule : &factor_rule, amount, error));
    }
    return fl_argument_flag(arguments, "follows_pillow", &self->follows_pillow, error);
}

/* Applies the four adjustments in a random order, each by a random amount. */
static fl_status fold(const fl_step *step, fl_canvas *canvas, fl_random *random, fl_error *error) {
    const color_jitter *self = (const color_jitter *)step;
    fl_adjustment left[KINDS] = {FL_BRIGHTNESS, FL_CONTRAST, FL_SATURATION, FL_HUE};
    for (int64_t count = KINDS; count > 0; count--) {
        fl_adjustment *chosen = &left[fl_random_below(random, count)], kind = *chosen;
        *chosen = left[count - 1];
        double amount = fl_draw(random, self->amounts[kind]);
        fl_adjustment applied = self->follows_pillow ? fl_adjustment_of_pillow(kind) : kind;
        if (amount != neutral((int)kind))
            FL_TRY(fl_canvas_adjust(canvas, applied, amount, error));
    }
    return FL_OK;
}

const fl_image_step_class fl_color_jitter_class = {
    FL_IMAGE_STEP("ColorJitter", color_jitter),
    .base.traits.is_random = true,
    .base.configure = configure,
    .base.bind_type = fl_bind_same_size,
    .fold = fold,
};
