/* Puts the image at a random place on a larger background, as SSD's training does. */
#include "steps/geometry/sizes.h"

typedef struct random_zoom_out {
    fl_step base;
    double probability;
    fl_interval factor; /* The factor by which each side grows. */
    fl_padding border;
} random_zoom_out;

static fl_status configure(fl_step *step, fl_arguments *arguments, fl_error *error) {
    static const fl_number_rule rule = {"two numbers from 1 up: the least and the most",
                                        FL_OPTIONAL | FL_COUNT_OF(2), 1, 1e6, false};
    random_zoom_out *self = (random_zoom_out *)step;
    self->probability = 0.5;
    self->factor = (fl_interval){1, 4};
    FL_TRY(fl_argument_probability(arguments, &self->probability, error));
    FL_TRY(fl_argument_interval(arguments, "side_range", &rule, &self->factor, error));
    return fl_argument_border(arguments, &self->border, error);
}

static void destroy(fl_step *step) {
    fl_channel_values_free(&((random_zoom_out *)step)->border.fill);
}

static fl_status bind_type(const fl_step *step, fl_type *type, fl_error *error) {
    FL_TRY(fl_bind_fill("fill", ((const random_zoom_out *)step)->border.fill, type, error));
    return fl_bind_any_size(step, type, error);
}

/* torchvision multiplies in float32, which decides how a side is rounded down. */
static int64_t growth(int64_t length, float factor) {
    return fl_max(fl_side_from((float)length * factor) - length, 0);
}

static fl_status fold(const fl_step *step, fl_canvas *canvas, fl_random *random, fl_error *error) {
    const random_zoom_out *self = (const random_zoom_out *)step;
    if (!fl_happens(random, self->probability))
        return FL_OK;
    float factor = (float)fl_draw(random, self->factor);
    int64_t across = growth(fl_canvas_length(canvas, FL_ACROSS), factor);
    int64_t down = growth(fl_canvas_length(canvas, FL_DOWN), factor);
    fl_padding border = self->border;
    border.left = fl_random_below(random, across);
    border.top = fl_random_below(random, down);
    border.right = across - border.left;
    border.bottom = down - border.top;
    return fl_canvas_pad(canvas, &border, error);
}

const fl_image_step_class fl_random_zoom_out_class = {
    FL_GEOMETRY_STEP("RandomZoomOut", random_zoom_out),
    .base.traits.is_random = true,
    .base.configure = configure,
    .base.bind_type = bind_type,
    .base.destroy = destroy,
    .fold = fold,
};
