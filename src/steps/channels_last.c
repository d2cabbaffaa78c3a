#include "steps/image_step.h"

/* The fused pass takes these. Other numbers are transposed as they are. */
static bool is_pixels(const fl_type *type) {
    return type->dtype == FL_BYTES || type->dtype == FL_UINT8;
}

static fl_status bind(const fl_step *step, fl_type *type, fl_error *error) {
    const int64_t *shape = type->shape;
    fl_image_type image = {type->dtype, shape[0], shape[1], shape[2], true};
    if (is_pixels(type))
        FL_TRY(fl_image_type_of(type, &image, error));
    else if (type->ndim != 3)
        return FL_FAIL(error, FL_ERROR_ARGUMENT, "it needs an image shaped (C, H, W), not %s",
                       fl_type_label(type).text);
    if (type->layout == FL_LAYOUT_CHANNELS_LAST)
        return FL_FAIL(error, FL_ERROR_ARGUMENT, "the channels are already last");
    image.channels_last = true;
    *type = fl_type_of_image(&image);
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
    const int64_t *shape = value->shape;
    void *out;
    FL_TRY(fl_column_reserve(column, slot, (int64_t[]){shape[1], shape[2], shape[0]}, &out, error));
    int64_t size = fl_dtype_size(value->dtype), pixels = shape[1] * shape[2];
    for (int64_t pixel = 0; pixel < pixels; pixel++)
        for (int64_t channel = 0; channel < shape[0]; channel++)
            memcpy((uint8_t *)out + (pixel * shape[0] + channel) * size,
                   (const uint8_t *)value->data + (channel * pixels + pixel) * size, (size_t)size);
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

const fl_step_class fl_channels_last_class = {
    .name = "ChannelsLast",
    .size = sizeof(fl_step),
    .run = run,
    .bind = bind,
    .fold = fold,
};
