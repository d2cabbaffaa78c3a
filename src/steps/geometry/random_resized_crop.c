#include <math.h>

#include "steps/image/image_step.h"

enum { ATTEMPTS = 10 };

typedef struct random_resized_crop {
    fl_step base;
    fl_size size;
    fl_interval scale, ratio;
    fl_filters filters;
} random_resized_crop;

static fl_status configure(fl_step *step, fl_arguments *arguments, fl_error *error) {
    fl_number_rule rule = {"two positive numbers: the least and the most",
                           FL_OPTIONAL | FL_COUNT_OF(2), 0, 1e6, false};
    random_resized_crop *self = (random_resized_crop *)step;
    self->scale = (fl_interval){0.08, 1.0};
    self->ratio = (fl_interval){3.0 / 4, 4.0 / 3};
    FL_TRY(fl_argument_size(arguments, &self->size, error));
    FL_TRY(fl_argument_interval(arguments, "scale", &rule, &self->scale, error));
    rule.low = 1e-6;
    FL_TRY(fl_argument_interval(arguments, "ratio", &rule, &self->ratio, error));
    return fl_argument_filter(arguments, &self->filters, error);
}

static fl_status bind_type(const fl_step *step, fl_type *type, fl_error *error) {
    fl_size size = ((const random_resized_crop *)step)->size;
    return fl_bind_size(type, size.width, size.height, error);
}

/* Returns the largest central crop whose aspect ratio is allowed. */
static fl_region fall_back(fl_interval ratio, int64_t width, int64_t height) {
    fl_region crop = {0, 0, width, height};
    double shape = (double)width / (double)height;
    if (shape < ratio.low)
        crop.height = fl_clamp(llrint((double)width / ratio.low), 1, height);
    else if (shape > ratio.high)
        crop.width = fl_clamp(llrint((double)height * ratio.high), 1, width);
    crop.x = (width - crop.width) / 2;
    crop.y = (height - crop.height) / 2;
    return crop;
}

static fl_region draw_crop(const random_resized_crop *self, int64_t width, int64_t height,
                           fl_random *random) {
    fl_interval ratio = self->ratio;
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        double area = (double)(width * height) * fl_draw(random, self->scale);
        double shape = exp(fl_random_between(random, log(ratio.low), log(ratio.high)));
        fl_region crop = {0, 0, llrint(sqrt(area * shape)), llrint(sqrt(area / shape))};
        if (crop.width < 1 || crop.width > width || crop.height < 1 || crop.height > height)
            continue;
        crop.y = fl_random_below(random, height - crop.height + 1);
        crop.x = fl_random_below(random, width - crop.width + 1);
        return crop;
    }
    return fall_back(ratio, width, height);
}

static fl_status fold(const fl_step *step, fl_canvas *canvas, fl_random *random, fl_error *error) {
    const random_resized_crop *self = (const random_resized_crop *)step;
    fl_canvas_crop(canvas, draw_crop(self, fl_canvas_length(canvas, FL_ACROSS),
                                     fl_canvas_length(canvas, FL_DOWN), random));
    return fl_canvas_resize(canvas, self->size.width, self->size.height,
                            fl_draw_filter(random, &self->filters), error);
}

const fl_image_step_class fl_random_resized_crop_class = {
    FL_GEOMETRY_STEP("RandomResizedCrop", random_resized_crop),
    .base.traits.is_random = true,
    .base.configure = configure,
    .base.bind_type = bind_type,
    .fold = fold,
};
