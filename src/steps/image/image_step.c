#include "steps/image/image_step.h"

/* An array from outside is C,H,W if it can be, and otherwise H,W,C. */
static bool stored_channels_last(const fl_type *type) {
    if (type->layout != FL_LAYOUT_UNKNOWN)
        return type->layout == FL_LAYOUT_CHANNELS_LAST;
    return !fl_is_channel_count(type->shape[type->ndim - 3]);
}

fl_image_type fl_name_dimensions(const fl_type *type, const int64_t *shape) {
    if (type->ndim < 3)
        return (fl_image_type){type->dtype, 1, shape[0], shape[1], false};
    int64_t frames = type->ndim == 4 ? *shape++ : 0;
    if (stored_channels_last(type))
        return (fl_image_type){type->dtype, shape[2], shape[0], shape[1], true, frames};
    return (fl_image_type){type->dtype, shape[0], shape[1], shape[2], false, frames};
}

fl_status fl_image_type_of(const fl_type *type, fl_image_type *out, fl_error *error) {
    if (type->dtype == FL_BYTES && type->ndim == 0) {
        *out = (fl_image_type){FL_UINT8, 3, FL_UNEVEN, FL_UNEVEN, false};
        return FL_OK;
    }
    if (type->dtype != FL_UINT8)
        return FL_REFUSE(
            error, "it needs encoded images or uint8 pixels, not %s%s", fl_type_label(type).text,
            type->layout != FL_LAYOUT_UNKNOWN ? "; put it before Normalize or Cast"
            : type->dtype == FL_TEXT ? "; if those are paths or URLs, put Download() before it"
                                     : "");
    *out = fl_name_dimensions(type, type->shape);
    if (type->ndim < 2 || type->ndim > 4 || (type->ndim == 4 && out->frames == 0) ||
        !fl_is_channel_count(out->channels))
        return FL_REFUSE(
            error,
            "it needs pixels shaped (C, H, W), (H, W, C) or (H, W), or clips shaped (T, "
            "C, H, W) or "
            "(T, H, W, C), with the same 1, 3 or 4 channels in every row, not %s; "
            "convert images of mixed modes to one first",
            fl_type_label(type).text);
    /* Results are C,H,W unless ChannelsLast has asked otherwise. */
    out->channels_last = type->layout == FL_LAYOUT_CHANNELS_LAST;
    return FL_OK;
}

fl_type fl_type_of_image(const fl_image_type *image) {
    bool is_last = image->channels_last, is_clip = image->frames != 0;
    fl_type type = {image->dtype,
                    3 + is_clip,
                    {image->frames},
                    .layout = is_last ? FL_LAYOUT_CHANNELS_LAST : FL_LAYOUT_CHANNELS_FIRST};
    int64_t *shape = type.shape + is_clip;
    shape[is_last ? 2 : 0] = image->channels;
    shape[is_last ? 0 : 1] = image->height;
    shape[is_last ? 1 : 2] = image->width;
    return type;
}

fl_status fl_bind_size(fl_type *type, int64_t width, int64_t height, fl_error *error) {
    fl_image_type image;
    FL_TRY(fl_image_type_of(type, &image, error));
    image.width = width;
    image.height = height;
    *type = fl_type_of_image(&image);
    return FL_OK;
}

fl_status fl_bind_same_size(const fl_step *step, fl_type *type, fl_error *error) {
    return fl_bind_values(NULL, 0, type, error);
}

fl_status fl_bind_values(const char *name, int count, fl_type *type, fl_error *error) {
    fl_image_type image;
    FL_TRY(fl_image_type_of(type, &image, error));
    if (count > 1 && count != image.channels)
        return FL_REFUSE(error, "%s has %d values, for %lld channels", name, count,
                         (long long)image.channels);
    *type = fl_type_of_image(&image);
    return FL_OK;
}

static fl_status fold_and_render(fl_painter *painter, int64_t frame, fl_canvas *canvas,
                                 fl_error *error) {
    const fl_step_work *work = painter->work;
    fl_pixel_format *format = &canvas->format;
    format->channels_last = work->inputs[0]->type.layout == FL_LAYOUT_CHANNELS_LAST;
    for (int link = 0; link < work->chain_length; link++) {
        const fl_step *step = work->chain[link].step;
        fl_random random = {fl_step_key(work, link, painter->slot)};
        if (step->class->fold)
            FL_TRY(step->class->fold(step, canvas, &random, error));
    }
    int64_t width = fl_canvas_length(canvas, FL_ACROSS), height = fl_canvas_length(canvas, FL_DOWN);
    if (!painter->out) {
        FL_TRY(fl_image_check_size("would be", width, height, error));
        fl_type type =
            fl_type_of_image(&(fl_image_type){format->dtype, format->channels, height, width,
                                              format->channels_last, painter->frames});
        FL_TRY(fl_column_reserve(work->outputs[0], painter->slot, type.shape,
                                 (void **)&painter->out, error));
        painter->width = width;
        painter->height = height;
    }
    if (width != painter->width || height != painter->height)
        return FL_FAIL(error, FL_ERROR_DATA,
                       "the frames change size within the clip, from %lldx%lld to %lldx%lld; "
                       "resize them to one size",
                       (long long)painter->width, (long long)painter->height, (long long)width,
                       (long long)height);
    int64_t size = width * height * format->channels * fl_dtype_size(format->dtype);
    return fl_canvas_render(canvas, format, painter->out + frame * size, error);
}

fl_status fl_paint(fl_painter *painter, int64_t frame, const fl_image *image, fl_error *error) {
    fl_canvas canvas;
    fl_canvas_init(&canvas, image, painter->work->budget);
    canvas.kept_taps = &painter->taps;
    canvas.indexes = &painter->work->indexes;
    fl_status status = fold_and_render(painter, frame, &canvas, error);
    if (painter->frames == 0)
        painter->work->decode_time += canvas.decode_time;
    fl_canvas_free(&canvas);
    return status;
}

void fl_painter_free(fl_painter *painter) { fl_plane_taps_free(&painter->taps); }

fl_status fl_open_frames(const fl_column *column, int64_t slot, fl_image *out, int64_t *frames,
                         fl_error *error) {
    fl_array value = fl_column_get(column, slot);
    *frames = 0;
    if (!value.data)
        return FL_FAIL(error, FL_ERROR_DATA, "the image is missing");
    if (value.dtype == FL_BYTES)
        return fl_image_open(out, value.data, value.size, error);
    fl_image_type type = fl_name_dimensions(&column->type, value.shape);
    FL_TRY(fl_image_check_size("would be", type.width, type.height, error));
    if (value.size == 0)
        return FL_FAIL(error, FL_ERROR_DATA, "the clip has no frames");
    *frames = type.frames;
    *out = fl_image_from_array(value.data, type.width, type.height, (int)type.channels,
                               type.channels_last);
    return FL_OK;
}

fl_status fl_paint_frames(fl_painter *painter, fl_image first, fl_error *error) {
    for (int64_t frame = 0; frame < fl_max(painter->frames, 1); frame++, first.data += first.size)
        FL_TRY(fl_paint(painter, frame, &first, error));
    return FL_OK;
}

static fl_status paint_view(fl_painter *painter, fl_error *error) {
    fl_shared_image *shared = painter->work->shared;
    const fl_column *column = painter->work->inputs[0];
    if (shared->owner != fl_column_cell(column, painter->slot)) {
        fl_shared_image_clear(shared);
        FL_TRY(fl_open_frames(column, painter->slot, &shared->image, &painter->frames, error));
        shared->owner = fl_column_cell(column, painter->slot);
    }
    fl_image view = fl_shared_image_view(shared);
    return fl_paint(painter, 0, &view, error);
}

static fl_status paint_value(fl_painter *painter, fl_error *error) {
    fl_image first;
    FL_TRY(
        fl_open_frames(painter->work->inputs[0], painter->slot, &first, &painter->frames, error));
    return fl_paint_frames(painter, first, error);
}

fl_status fl_paint_rows(fl_step_work *work, fl_status (*paint_row)(fl_painter *, fl_error *),
                        fl_error *error) {
    for (; work->done < work->count; work->done++) {
        fl_painter painter = {work, work->slots[work->done]};
        fl_status status = paint_row(&painter, error);
        fl_painter_free(&painter);
        FL_TRY(status);
    }
    return FL_OK;
}

fl_status fl_run_image_steps(const fl_step *step, fl_step_work *work, fl_error *error) {
    return fl_paint_rows(work, work->shared ? paint_view : paint_value, error);
}
