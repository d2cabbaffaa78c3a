#include "steps/image_step.h"

/* An array from outside is C,H,W if it can be, and otherwise H,W,C. */
static bool stored_channels_last(const fl_type *type) {
    if (type->layout != FL_LAYOUT_UNKNOWN)
        return type->layout == FL_LAYOUT_CHANNELS_LAST;
    return type->ndim == 3 && !fl_is_channel_count(type->shape[0]);
}

static fl_image_type name_dimensions(const fl_type *type, const int64_t *shape) {
    if (type->ndim == 2)
        return (fl_image_type){type->dtype, 1, shape[0], shape[1], false};
    if (stored_channels_last(type))
        return (fl_image_type){type->dtype, shape[2], shape[0], shape[1], true};
    return (fl_image_type){type->dtype, shape[0], shape[1], shape[2], false};
}

fl_status fl_image_type_of(const fl_type *type, fl_image_type *out, fl_error *error) {
    if (type->dtype == FL_BYTES && type->ndim == 0) {
        *out = (fl_image_type){FL_UINT8, 3, FL_UNEVEN, FL_UNEVEN, false};
        return FL_OK;
    }
    if (type->dtype != FL_UINT8)
        return FL_FAIL(
            error, FL_ERROR_ARGUMENT, "it needs encoded images or uint8 pixels, not %s%s",
            fl_type_label(type).text,
            type->layout != FL_LAYOUT_UNKNOWN ? "; put it before Normalize or Cast"
            : type->dtype == FL_TEXT ? "; if those are paths or URLs, put Download() before it"
                                     : "");
    *out = name_dimensions(type, type->shape);
    if ((type->ndim != 2 && type->ndim != 3) || !fl_is_channel_count(out->channels))
        return FL_FAIL(
            error, FL_ERROR_ARGUMENT,
            "it needs pixels shaped (C, H, W), (H, W, C) or (H, W), with the same 1, 3 or 4 "
            "channels in every row, not %s; convert images of mixed modes to one first",
            fl_type_label(type).text);
    /* Results are C,H,W unless ChannelsLast has asked otherwise. */
    out->channels_last = type->layout == FL_LAYOUT_CHANNELS_LAST;
    return FL_OK;
}

fl_type fl_type_of_image(const fl_image_type *image) {
    if (image->channels_last)
        return (fl_type){image->dtype,
                         3,
                         {image->height, image->width, image->channels},
                         .layout = FL_LAYOUT_CHANNELS_LAST};
    return (fl_type){image->dtype,
                     3,
                     {image->channels, image->height, image->width},
                     .layout = FL_LAYOUT_CHANNELS_FIRST};
}

fl_status fl_bind_size(fl_type *type, int64_t width, int64_t height, fl_error *error) {
    fl_image_type image;
    FL_TRY(fl_image_type_of(type, &image, error));
    image.width = width;
    image.height = height;
    *type = fl_type_of_image(&image);
    return FL_OK;
}

static fl_status open_value(const fl_column *column, int64_t slot, fl_image *out, fl_error *error) {
    fl_array value = fl_column_get(column, slot);
    if (!value.data)
        return FL_FAIL(error, FL_ERROR_DATA, "the image is missing");
    if (value.dtype == FL_BYTES)
        return fl_image_open(out, value.data, value.size, error);
    fl_image_type image = name_dimensions(&column->type, value.shape);
    FL_TRY(fl_canvas_check_size(image.width, image.height, error));
    *out = fl_image_from_array(value.data, image.width, image.height, (int)image.channels,
                               image.channels_last);
    return FL_OK;
}

static fl_status paint(fl_canvas *canvas, const fl_step_work *work, int64_t slot, fl_error *error) {
    fl_pixel_format *format = &canvas->format;
    format->channels_last = work->inputs[0]->type.layout == FL_LAYOUT_CHANNELS_LAST;
    for (int link = 0; link < work->chain_length; link++) {
        const fl_step *step = work->chain[link].step;
        FL_TRY(step->class->fold(step, canvas, &(fl_random){fl_step_key(work, link, slot)}, error));
    }
    fl_image_type result = {format->dtype, format->channels, fl_canvas_length(canvas, FL_DOWN),
                            fl_canvas_length(canvas, FL_ACROSS), format->channels_last};
    FL_TRY(fl_canvas_check_size(result.width, result.height, error));
    fl_type type = fl_type_of_image(&result);
    void *out;
    FL_TRY(fl_column_reserve(work->outputs[0], slot, type.shape, &out, error));
    return fl_canvas_render(canvas, format, out, error);
}

fl_status fl_run_image_steps(const fl_step *step, fl_step_work *work, fl_error *error) {
    for (; work->done < work->count; work->done++) {
        int64_t slot = work->slots[work->done];
        fl_image image;
        FL_TRY(open_value(work->inputs[0], slot, &image, error));
        fl_canvas canvas;
        fl_canvas_init(&canvas, &image, work->budget);
        fl_status status = paint(&canvas, work, slot, error);
        work->decode_time += canvas.decode_time;
        fl_canvas_free(&canvas);
        FL_TRY(status);
    }
    return FL_OK;
}

fl_status fl_argument_size(fl_arguments *arguments, fl_size *out, fl_error *error) {
    static const fl_number_rule rule = {"a whole number from 1 to 65535, or two: height and width",
                                        FL_COUNT_OF(1) | FL_COUNT_OF(2), 1, 65535, true};
    fl_numbers size;
    FL_TRY(fl_argument_numbers(arguments, "size", &rule, &size, error));
    *out =
        (fl_size){(int64_t)size.values[size.count - 1], (int64_t)size.values[0], size.count == 1};
    return FL_OK;
}

fl_status fl_argument_filter(fl_arguments *arguments, fl_filter *out, fl_error *error) {
    /* Pillow's nearest is what torch calls nearest-exact. */
    static const char *const names[] = {"nearest", "bilinear", "bicubic", "nearest-exact"};
    int filter = FL_FILTER_BILINEAR;
    FL_TRY(fl_argument_choice(arguments, "interpolation", (fl_names){names, FL_COUNT(names)},
                              &filter, error));
    *out = filter > FL_FILTER_BICUBIC ? FL_FILTER_NEAREST : (fl_filter)filter;
    bool antialias = true;
    FL_TRY(fl_argument_flag(arguments, "antialias", &antialias, error));
    if (!antialias && *out != FL_FILTER_NEAREST)
        return FL_FAIL(error, FL_ERROR_ARGUMENT,
                       "antialias cannot be turned off: as in Pillow, resizing always antialiases");
    return FL_OK;
}
