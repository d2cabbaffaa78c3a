#include "steps/image/image_step.h"

/* Encoded images, uint8 pixels and raw samples go through the canvas. Other numbers are taken to be
 * (C, H, W), and are only transposed. */
static bool is_pixels(const fl_type *type) {
    bool is_wide = type->dtype == FL_UINT16 || type->dtype == FL_FLOAT32;
    return type->dtype == FL_BYTES || type->dtype == FL_UINT8 ||
           (is_wide && type->pixels.is_raw && !type->pixels.is_normalised);
}

static fl_status bind_type(const fl_step *step, fl_type *type, fl_error *error) {
    bool is_clip = type->ndim == 4;
    const int64_t *shape = type->shape + is_clip;
    fl_image_type image = {.dtype = type->dtype,
                           .channels = shape[0],
                           .height = shape[1],
                           .width = shape[2],
                           .channels_last = true,
                           .frames = is_clip ? shape[-1] : 0,
                           .pixels = {type->pixels.is_raw, type->pixels.is_normalised}};
    if (is_pixels(type))
        FL_TRY(fl_image_type_of(type, &image, error));
    else if (type->ndim != 3 && image.frames == 0)
        return FL_REFUSE(error, "it needs an image shaped (C, H, W), or a clip of them, not %s",
                         fl_type_label(type).text);
    if (type->layout == FL_LAYOUT_CHANNELS_LAST)
        return FL_REFUSE(error, "the channels are already last");
    image.channels_last = true;
    *type = fl_type_of_image(&image);
    return FL_OK;
}

/* Alone, this step is a cheap copy, so no other step joins it. */
static fl_status bind(const fl_step *step, const fl_bind_context *context, fl_schema *results,
                      fl_step_traits *traits, fl_error *error) {
    FL_TRY(fl_bind_image_step(step, context, results, traits, error));
    const fl_type *input = fl_schema_type(context->inputs, 0);
    traits->joins_chain = is_pixels(input) || input->layout != FL_LAYOUT_UNKNOWN;
    traits->runs_chain_of = NULL;
    traits->is_heavy = false;
    return FL_OK;
}

static fl_status fold(const fl_step *step, fl_canvas *canvas, fl_random *random, fl_error *error) {
    canvas->format.channels_last = true;
    return FL_OK;
}

static fl_status transpose(const fl_array *value, fl_column *column, int64_t slot,
                           fl_error *error) {
    if (!value->data)
        return FL_FAIL(error, FL_ERROR_DATA, "the image is missing");
    bool is_clip = value->ndim == 4;
    const int64_t *shape = value->shape + is_clip;
    int64_t frames = is_clip ? shape[-1] : 1, turned[] = {frames, shape[1], shape[2], shape[0]};
    uint8_t *out;
    FL_TRY(fl_column_reserve(column, slot, turned + !is_clip, (void **)&out, error));
    int64_t size = fl_dtype_size(value->dtype), pixels = shape[1] * shape[2];
    const uint8_t *in = value->data;
    for (int64_t frame = 0; frame < frames; frame++, in += shape[0] * pixels * size)
        for (int64_t pixel = 0; pixel < pixels; pixel++)
            for (int64_t channel = 0; channel < shape[0]; channel++, out += size)
                memcpy(out, in + (channel * pixels + pixel) * size, (size_t)size);
    return FL_OK;
}

static fl_status run(const fl_step *step, fl_step_work *work, fl_error *error) {
    if (is_pixels(&work->inputs[0]->type))
        return fl_run_image_steps(step, work, error);
    for (; work->done < work->count; work->done++) {
        int64_t slot = work->slots[work->done];
        fl_array value = fl_column_get(work->inputs[0], slot);
        FL_TRY(transpose(&value, work->outputs[0], slot, error));
    }
    return FL_OK;
}

const fl_image_step_class fl_channels_last_class = {
    FL_IMAGE_FAMILY_MEMBER("ChannelsLast", fl_step),
    .base.bind = bind,
    .base.bind_type = bind_type,
    .base.run = run,
    .fold = fold,
};
