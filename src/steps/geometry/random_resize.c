#include "steps/geometry/sizes.h"

typedef struct random_resize {
    fl_step base;
    fl_side_range shorter_side;
    fl_filters filters;
} random_resize;

static fl_status configure(fl_step *step, fl_arguments *arguments, fl_error *error) {
    random_resize *self = (random_resize *)step;
    FL_TRY(fl_argument_side_range(arguments, &self->shorter_side, error));
    return fl_argument_filter(arguments, &self->filters, error);
}

/* As in torchvision, max_size itself is never drawn, unless min_size is the same. */
static fl_status fold(const fl_step *step, fl_canvas *canvas, fl_random *random, fl_error *error) {
    const random_resize *self = (const random_resize *)step;
    fl_side_range range = self->shorter_side;
    int64_t shorter = range.least + fl_random_below(random, fl_max(range.most - range.least, 1));
    fl_size size = fl_size_with_shorter_side(fl_canvas_size(canvas), shorter);
    return fl_canvas_resize(canvas, size.width, size.height, fl_draw_filter(random, &self->filters),
                            error);
}

const fl_image_step_class fl_random_resize_class = {
    FL_GEOMETRY_STEP("RandomResize", random_resize),
    .base.traits.is_random = true,
    .base.configure = configure,
    .base.bind_type = fl_bind_any_size,
    .fold = fold,
};
