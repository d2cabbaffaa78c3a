#include "steps/geometry/sizes.h"

typedef struct resize {
    fl_step base;
    fl_size size;     /* a single number is the shorter side */
    int64_t max_size; /* the limit on the longer side; 0 for no limit */
    fl_filters filters;
} resize;

static fl_status configure(fl_step *step, fl_arguments *arguments, fl_error *error) {
    static const fl_number_rule rule = {"a whole number", FL_OPTIONAL | FL_COUNT_OF(1), 1,
                                        FL_LONGEST_SIDE, true};
    resize *self = (resize *)step;
    FL_TRY(fl_argument_size(arguments, &self->size, error));
    FL_TRY(fl_argument_filter(arguments, &self->filters, error));
    step->traits.is_random = self->filters.count > 1;
    fl_numbers max_size = {0};
    FL_TRY(fl_argument_numbers(arguments, "max_size", &rule, &max_size, error));
    self->max_size = (int64_t)max_size.values[0];
    if (self->max_size > 0 && (!self->size.single || self->max_size <= self->size.width))
        return FL_REFUSE(error, "max_size needs a size of one number, and must be larger than it");
    return FL_OK;
}

static fl_size result_size(const resize *self, int64_t width, int64_t height) {
    if (!self->size.single)
        return self->size;
    if (width < 1 || height < 1)
        return (fl_size){.width = FL_UNEVEN, .height = FL_UNEVEN};
    fl_size size =
        fl_size_with_shorter_side((fl_size){.width = width, .height = height}, self->size.width);
    int64_t longer = fl_max(size.width, size.height);
    if (self->max_size == 0 || longer <= self->max_size)
        return size;
    int64_t shorter = fl_max(self->max_size * self->size.width / longer, 1);
    return width <= height ? (fl_size){.width = shorter, .height = self->max_size}
                           : (fl_size){.width = self->max_size, .height = shorter};
}

static fl_status bind_type(const fl_step *step, fl_type *type, fl_error *error) {
    fl_image_type image;
    FL_TRY(fl_image_type_of(type, &image, error));
    fl_size size = result_size((const resize *)step, image.width, image.height);
    return fl_bind_size(type, size.width, size.height, error);
}

static fl_status fold(const fl_step *step, fl_canvas *canvas, fl_random *random, fl_error *error) {
    const resize *self = (const resize *)step;
    fl_size size =
        result_size(self, fl_canvas_length(canvas, FL_ACROSS), fl_canvas_length(canvas, FL_DOWN));
    return fl_canvas_resize(canvas, size.width, size.height, fl_draw_filter(random, &self->filters),
                            error);
}

const fl_image_step_class fl_resize_class = {
    FL_GEOMETRY_STEP("Resize", resize),
    .base.configure = configure,
    .base.bind_type = bind_type,
    .fold = fold,
};
