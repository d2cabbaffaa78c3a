/* Resizes an image to fit a target, times a random factor. This is large-scale jitter. */
#include <math.h>

#include "steps/geometry/sizes.h"

typedef struct scale_jitter {
    fl_step base;
    double width, height; /* The size of the target. */
    fl_interval scale;
    fl_filters filters;
} scale_jitter;

static fl_status configure(fl_step *step, fl_arguments *arguments, fl_error *error) {
    static const fl_number_rule size_rule = {
        "a whole number from 1 to 65535, or two: width and height", FL_COUNT_OF(1) | FL_COUNT_OF(2),
        1, 65535, true};
    static const fl_number_rule scale_rule = {"two numbers from 0 up: the least and the most",
                                              FL_OPTIONAL | FL_COUNT_OF(2), 0, 1e6, false};
    scale_jitter *self = (scale_jitter *)step;
    fl_numbers target;
    FL_TRY(fl_argument_numbers(arguments, "target_size", &size_rule, &target, error));
    /* Unlike its other transforms, torchvision's ScaleJitter takes the width first. */
    self->width = target.values[0];
    self->height = target.values[target.count - 1];
    self->scale = (fl_interval){0.1, 2.0};
    FL_TRY(fl_argument_interval(arguments, "scale_range", &scale_rule, &self->scale, error));
    return fl_argument_filter(arguments, &self->filters, error);
}

/* torchvision multiplies in float32, which decides how a side is rounded down. */
static fl_status fold(const fl_step *step, fl_canvas *canvas, fl_random *random, fl_error *error) {
    const scale_jitter *self = (const scale_jitter *)step;
    fl_size size = fl_canvas_size(canvas);
    double fit = fmin(self->width / (double)size.width, self->height / (double)size.height);
    float scale = (float)fit * (float)fl_draw(random, self->scale);
    return fl_canvas_resize(canvas, fl_side_from((float)size.width * scale),
                            fl_side_from((float)size.height * scale),
                            fl_draw_filter(random, &self->filters), error);
}

const fl_image_step_class fl_scale_jitter_class = {
    FL_GEOMETRY_STEP("ScaleJitter", scale_jitter),
    .base.traits.is_random = true,
    .base.configure = configure,
    .base.bind_type = fl_bind_any_size,
    .fold = fold,
};
