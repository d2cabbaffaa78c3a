#include "steps/image/image_step.h"

typedef struct normalize {
    fl_step base;
    fl_channel_values mean, deviation;
    fl_dtype dtype;
} normalize;

static fl_status configure(fl_step *step, fl_arguments *arguments, fl_error *error) {
    static const fl_number_rule mean_rule = {"a number, or one for each channel", 0, -1e9, 1e9,
                                             false};
    static const fl_number_rule deviation_rule = {"a positive number, or one for each channel", 0,
                                                  1e-9, 1e9, false};
    static const char *const names[] = {"float32", "float16", "bfloat16"};
    normalize *self = (normalize *)step;
    FL_TRY(fl_argument_channel_values(arguments, "mean", &mean_rule, &self->mean, error));
    FL_TRY(fl_argument_channel_values(arguments, "std", &deviation_rule, &self->deviation, error));
    int dtype = 0;
    FL_TRY(
        fl_argument_choice(arguments, "dtype", (fl_names){names, FL_COUNT(names)}, &dtype, error));
    fl_dtype_parse(names[dtype], &self->dtype);
    return FL_OK;
}

static void destroy(fl_step *step) {
    fl_channel_values_free(&((normalize *)step)->mean);
    fl_channel_values_free(&((normalize *)step)->deviation);
}

static fl_status bind_type(const fl_step *step, fl_type *type, fl_error *error) {
    const normalize *self = (const normalize *)step;
    FL_TRY(fl_bind_channel_count("mean", self->mean.count, type, error));
    FL_TRY(fl_bind_channel_count("std", self->deviation.count, type, error));
    type->dtype = self->dtype;
    type->pixels.is_normalised = true;
    return FL_OK;
}

static fl_status fold(const fl_step *step, fl_canvas *canvas, fl_random *random, fl_error *error) {
    const normalize *self = (const normalize *)step;
    FL_TRY(fl_canvas_finish_cast(canvas, error));
    canvas->format.dtype = self->dtype;
    canvas->format.is_normalised = true;
    canvas->format.mean = self->mean;
    canvas->format.deviation = self->deviation;
    return FL_OK;
}

static fl_level_formula level_formula(const fl_step *step, int channel) {
    const normalize *self = (const normalize *)step;
    return (fl_level_formula){.to_unit_range = true,
                              .mean = fl_channel_value(self->mean, channel),
                              .deviation = fl_channel_value(self->deviation, channel)};
}

const fl_image_step_class fl_normalize_class = {
    FL_IMAGE_STEP("Normalize", normalize),
    .base.traits.level_table = FL_LEVEL_TABLE_PER_CHANNEL,
    .base.level_formula = level_formula,
    .base.configure = configure,
    .base.bind_type = bind_type,
    .base.destroy = destroy,
    .fold = fold,
};
