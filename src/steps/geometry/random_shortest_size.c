#include <math.h>

#include "steps/geometry/sizes.h"

typedef struct random_shortest_size {
    fl_step base;
    fl_vector shorter_sides; /* Of double. */
    double longest_side;     /* Infinite if there is no limit. */
    fl_filters filters;
} random_shortest_size;

static fl_status configure(fl_step *step, fl_arguments *arguments, fl_error *error) {
    static const fl_number_rule sides_rule = {"a whole number from 1 to 65535, or a list of them",
                                              0, 1, 65535, true};
    static const fl_number_rule limit_rule = {"a whole number from 1 up",
                                              FL_OPTIONAL | FL_COUNT_OF(1), 1, INFINITY, true};
    random_shortest_size *self = (random_shortest_size *)step;
    self->longest_side = INFINITY;
    FL_TRY(
        fl_argument_many_numbers(arguments, "min_size", &sides_rule, &self->shorter_sides, error));
    FL_TRY(fl_argument_number(arguments, "max_size", &limit_rule, &self->longest_side, error));
    return fl_argument_filter(arguments, &self->filters, error);
}

static void destroy(fl_step *step) {
    fl_vector_free(&((random_shortest_size *)step)->shorter_sides);
}

/* The sides are rounded down from a floating-point product, as torchvision's are. The shorter side
 * may therefore be one pixel under the size that was drawn. */
static fl_status fold(const fl_step *step, fl_canvas *canvas, fl_random *random, fl_error *error) {
    const random_shortest_size *self = (const random_shortest_size *)step;
    const double *sides = self->shorter_sides.data;
    int64_t count = (int64_t)FL_VECTOR_COUNT(&self->shorter_sides, double);
    double width = (double)fl_canvas_length(canvas, FL_ACROSS);
    double height = (double)fl_canvas_length(canvas, FL_DOWN);
    double scale = fmin(sides[fl_random_below(random, count)] / fmin(width, height),
                        self->longest_side / fmax(width, height));
    return fl_canvas_resize(canvas, fl_side_from(width * scale), fl_side_from(height * scale),
                            fl_draw_filter(random, &self->filters), error);
}

const fl_image_step_class fl_random_shortest_size_class = {
    FL_GEOMETRY_STEP("RandomShortestSize", random_shortest_size),
    .base.traits.is_random = true,
    .base.configure = configure,
    .base.bind_type = fl_bind_any_size,
    .base.destroy = destroy,
    .fold = fold,
};
