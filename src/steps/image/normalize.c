#include "steps/image/image_step.h"

typedef struct normalize {
    fl_step base;
    fl_numbers mean, deviation;
    fl_dtype dtype;
} normalize;

static fl_status configure(fl_step *step, fl_arguments *arguments, fl_error *error) {
    enum { ONE_OR_EACH = FL_COUNT_OF(1) | FL_COUNT_OF(3) | FL_COUNT_OF(4) };
    static const fl_number_rule mean_rule = {"a number, or one for each channel", ONE_OR_EACH, -1e9,
                                             1e9, false};
    static const fl_number_rule deviation_rule = {"a positive number, or one for each channel",
                                                  ONE_OR_EACH, 1e-9, 1e9, false};
    static const char *const names[] = {"float32", "float16", "bfloat16"};
    normalize *self = (normalize *)step;
    FL_TRY(fl_argument_numbers(arguments, "mean", &mean_rule, &self->mean, error));
    FL_TRY(fl_argument_numbers(arguments, "std", &deviation_rule, &self->deviation, error));
    int dtype = 0;
    FL_TRY(
        fl_argument_choice(arguments, "dtype", (fl_names){names, FL_COUNT(names)}, &dtype, error));
    fl_dtype_parse(names[dtype], &self->dtype);
    return FL_OK;
}

static fl_status bind_type(const fl_step *step, fl_type *type, fl_error *error) {
    const normalize *self = (const normalize *)step;
    fl_image_type image;
    FL_TRY(fl_image_type_of(type, &image, error));
    if ((self->mean.count > 1 && self->mean.count != image.channels) ||
        (self->deviation.count > 1 && self->deviation.count != image.channels))
        return FL_REFUSE(error,
                         "mean has %d values and std has %d, but the image's channels number %lld",
                         self->mean.count, self->deviation.count, (long long)image.channels);
    image.dtype = self->dtype;
    *type = fl_type_of_image(&image);
    return FL_OK;
}

static fl_status fold(const fl_step *step, fl_canvas *canvas, fl_random *random, fl_error *error) {
    const normalize *self = (const normalize *)step;
    fl_pixel_format *format = &canvas->format;
    format->dtype = self->dtype;
    format->to_unit_range = true;
    for (int channel = 0; channel < format->channels; channel++) {
        format->mean[channel] = (float)self->mean.values[channel % self->mean.count];
        format->deviation[channel] = (float)self->deviation.values[channel % self->deviation.count];
    }
    return FL_OK;
}

static fl_level_formula level_formula(const fl_step *step, int channel) {
    const normalize *self = (const normalize *)step;
    return (fl_level_formula){.to_unit_range = true,
                              .mean = (float)self->mean.values[channel % self->mean.count],
                              .deviation =
                                  (float)self->deviation.values[channel % self->deviation.count]};
}

const fl_image_step_class fl_normalize_class = {
    FL_IMAGE_STEP("Normalize", normalize), .base.traits.level_table = FL_LEVEL_TABLE_PER_CHANNEL,
    .base.level_formula = level_formula,   .base.configure = configure,
    .base.bind_type = bind_type,           .fold = fold,
};
