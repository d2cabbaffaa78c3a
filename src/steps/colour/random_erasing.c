/* RandomErasing. Unlike the other random steps it accepts any floats, because recipes put it after
 * Normalize. */
#include <math.h>

#include "steps/image/image_step.h"

enum { ATTEMPTS = 10 };

typedef struct random_erasing {
    fl_step base;
    double probability;
    fl_interval scale, ratio;
    fl_channel_values value;
    bool is_noise;
} random_erasing;

static fl_status configure(fl_step *step, fl_arguments *arguments, fl_error *error) {
    enum { TWO = FL_OPTIONAL | FL_COUNT_OF(2) };
    static const fl_number_rule scale_rule = {"two shares from 0 to 1", TWO, 0, 1, false};
    static const fl_number_rule ratio_rule = {"two positive numbers", TWO, 1e-6, 1e6, false};
    static const fl_number_rule value_rule = {"\"random\", a number, or one for each channel",
                                              FL_OPTIONAL, -6e4, 6e4, false};
    random_erasing *self = (random_erasing *)step;
    self->probability = 0.5;
    self->scale = (fl_interval){0.02, 0.33};
    self->ratio = (fl_interval){0.3, 3.3};
    FL_TRY(fl_argument_probability(arguments, &self->probability, error));
    FL_TRY(fl_argument_interval(arguments, "scale", &scale_rule, &self->scale, error));
    FL_TRY(fl_argument_interval(arguments, "ratio", &ratio_rule, &self->ratio, error));
    self->is_noise = fl_argument_is_word(arguments, "value", "random");
    return fl_argument_channel_values(arguments, "value", &value_rule, &self->value, error);
}

static void destroy(fl_step *step) { fl_channel_values_free(&((random_erasing *)step)->value); }

/* Floats of any kind keep their type, but must have the shape of an image. */
static fl_status bind_type(const fl_step *step, fl_type *type, fl_error *error) {
    const random_erasing *self = (const random_erasing *)step;
    bool has_floats = fl_dtype_is_float(type->dtype);
    fl_type pixels = *type;
    pixels.dtype = has_floats ? FL_UINT8 : type->dtype;
    FL_TRY(fl_bind_channel_count("value", self->value.count, &pixels, error));
    if (has_floats)
        return FL_OK;
    if (!self->is_noise && fl_bind_fill("value", self->value, type, NULL) == FL_OK)
        return FL_OK;
    return FL_REFUSE(error,
                     "on %s pixels value must be from 0 to %d; for any other, and for \"random\", "
                     "put it after Normalize",
                     fl_dtype_name(pixels.dtype),
                     pixels.dtype == FL_UINT8 ? UINT8_MAX : UINT16_MAX);
}

/* Floats are erased without a canvas, so no other step can then join this one. */
static fl_status bind(const fl_step *step, const fl_bind_context *context, fl_schema *results,
                      fl_step_traits *traits, fl_error *error) {
    FL_TRY(fl_bind_image_step(step, context, results, traits, error));
    const fl_type *input = fl_schema_type(context->inputs, 0);
    if (fl_dtype_is_float(input->dtype)) {
        traits->joins_chain = input->layout != FL_LAYOUT_UNKNOWN;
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
        *out = (fl_erasure){region, self->value, self->is_noise, fl_random_bits(random)};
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
    if (self->value.count > 1 && self->value.count != type.channels)
        return FL_FAIL(error, FL_ERROR_DATA, "value has %d values, for %lld channels",
                       self->value.count, (long long)type.channels);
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
    .base.destroy = destroy,
    .fold = fold,
};
