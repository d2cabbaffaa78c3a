/* RandomErasing. Unlike the other random steps it accepts floats too, because recipes put it after
 * Normalize. */
#include <math.h>

#include "steps/image/image_step.h"

enum { ATTEMPTS = 10 };

typedef struct random_erasing {
    fl_step base;
    double probability;
    fl_interval scale, ratio;
    fl_numbers value; /* empty if the region is filled with noise */
} random_erasing;

static fl_status configure(fl_step *step, fl_arguments *arguments, fl_error *error) {
    enum { TWO = FL_OPTIONAL | FL_COUNT_OF(2) };
    static const fl_number_rule scale_rule = {"two shares from 0 to 1", TWO, 0, 1, false};
    static const fl_number_rule ratio_rule = {"two positive numbers", TWO, 1e-6, 1e6, false};
    static const fl_number_rule value_rule = {
        "\"random\", a number, or one for each channel",
        FL_OPTIONAL | FL_COUNT_OF(1) | FL_COUNT_OF(3) | FL_COUNT_OF(4), -6e4, 6e4, false};
    random_erasing *self = (random_erasing *)step;
    self->probability = 0.5;
    self->scale = (fl_interval){0.02, 0.33};
    self->ratio = (fl_interval){0.3, 3.3};
    FL_TRY(fl_argument_probability(arguments, &self->probability, error));
    FL_TRY(fl_argument_interval(arguments, "scale", &scale_rule, &self->scale, error));
    FL_TRY(fl_argument_interval(arguments, "ratio", &ratio_rule, &self->ratio, error));
    int word = 1;
    if (fl_argument_choice(arguments, "value", (fl_names){(const char *[]){"random"}, 1}, &word,
                           NULL) == FL_OK &&
        word == 0)
        return FL_OK;
    self->value.count = 1;
    return fl_argument_numbers(arguments, "value", &value_rule, &self->value, error);
}

/* An image of floats must have a shape that an image of uint8 could have. */
static fl_type as_levels(fl_type type) {
    type.dtype = fl_dtype_is_float(type.dtype) ? FL_UINT8 : type.dtype;
    return type;
}

static fl_status bind_type(const fl_step *step, fl_type *type, fl_error *error) {
    const fl_numbers *value = &((const random_erasing *)step)->value;
    fl_type levels = as_levels(*type);
    FL_TRY(fl_bind_values("value", value->count, &levels, error));
    if (fl_dtype_is_float(type->dtype))
        return FL_OK;
    *type = levels;
    bool fits = value->count > 0;
    for (int i = 0; i < value->count; i++)
        fits &= value->values[i] >= 0 && value->values[i] <= UINT8_MAX;
    return fits ? FL_OK
                : FL_REFUSE(error,
                            "on uint8 pixels value must be from 0 to 255; for any other, and for "
                            "\"random\", put it after Normalize");
}

/* Floats are erased without a canvas, so no other step can then join this one. */
static fl_status bind(const fl_step *step, const fl_bind_context *context, fl_schema *results,
                      fl_step_traits *traits, fl_error *error) {
    FL_TRY(fl_bind_image_step(step, context, results, traits, error));
    if (fl_dtype_is_float(fl_schema_type(context->inputs, 0)->dtype)) {
        traits->runs_chain_of = NULL;
        traits->is_heavy = false;
    }
    return FL_OK;
}

/* Returns false if nothing is to be erased. */
static bool draw_erasure(const random_erasing *self, int64_t width, int64_t height,
                         fl_random *random, fl_erasure *out) {
    int attempts = fl_happens(random, self->probability) ? ATTEMPTS : 0;
    while (attempts-- > 0) {
        double area = (double)(width * height) * fl_draw(random, self->scale);
        double ratio = exp(fl_random_between(random, log(self->ratio.low), log(self->ratio.high)));
        fl_region region = {0, 0, llrint(sqrt(area / ratio)), llrint(sqrt(area * ratio))};
        if (region.width >= width || region.height >= height)
            continue;
        region.y = fl_random_below(random, height - region.height + 1);
        region.x = fl_random_below(random, width - region.width + 1);
        *out = (fl_erasure){region, .is_noise = self->value.count == 0, fl_random_bits(random)};
        for (int i = 0; self->value.count > 0 && i < 4; i++)
            out->values[i] = (float)self->value.values[i % self->value.count];
        return true;
    }
    return false;
}

static fl_status fold(const fl_step *step, fl_canvas *canvas, fl_random *random, fl_error *error) {
    fl_erasure erasure;
    return draw_erasure((const random_erasing *)step, fl_canvas_length(canvas, FL_ACROSS),
                        fl_canvas_length(canvas, FL_DOWN), random, &erasure)
               ? fl_canvas_erase(canvas, &erasure, error)
               : FL_OK;
}

static fl_status erase_floats(const random_erasing *self, const fl_step_work *work, int64_t slot,
                              fl_error *error) {
    FL_TRY(fl_column_copy_row(work->outputs[0], slot, work->inputs[0], slot, error));
    fl_array value = fl_column_get(work->outputs[0], slot);
    if (!value.data)
        return FL_FAIL(error, FL_ERROR_DATA, "the image is missing");
    fl_image_type type = fl_name_dimensions(&work->inputs[0]->type, value.shape);
    fl_erased image = {.data = value.data,
                       .dtype = value.dtype,
                       .channels = type.channels,
                       .width = type.width,
                       .height = type.height,
                       .channels_last = type.channels_last};
    fl_erasure erasure;
    if (!draw_erasure(self, type.width, type.height, &(fl_random){fl_step_key(work, 0, slot)},
                      &erasure))
        return FL_OK;
    int64_t size = type.channels * type.width * type.height * fl_dtype_size(value.dtype);
    for (int64_t done = 0; done < (int64_t)value.size; done += size) {
        image.data = (uint8_t *)value.data + done;
        fl_erase(&image, &erasure);
    }
    return FL_OK;
}

static fl_status run(const fl_step *step, fl_step_work *work, fl_error *error) {
    if (!fl_dtype_is_float(work->inputs[0]->type.dtype))
        return fl_run_image_steps(step, work, error);
    for (; work->done < work->count; work->done++)
        FL_TRY(erase_floats((const random_erasing *)step, work, work->slots[work->done], error));
    return FL_OK;
}

const fl_image_step_class fl_random_erasing_class = {
    FL_IMAGE_FAMILY_MEMBER("RandomErasing", random_erasing),
    .base.traits.is_random = true,
    .base.configure = configure,
    .base.bind = bind,
    .base.bind_type = bind_type,
    .base.run = run,
    .fold = fold,
};
