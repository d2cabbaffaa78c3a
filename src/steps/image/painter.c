#include "steps/image/painter.h"

#include <stdlib.h>

#include "image/annotations/boxes.h"
#include "image/codecs/decoded_once.h"
#include "steps/image/jpeg_indexes.h"
#include "steps/image/shape.h"

static fl_status fold_and_render(fl_painter *painter, int64_t frame, fl_canvas *canvas,
                                 fl_error *error) {
    const fl_step_work *work = painter->work;
    fl_pixel_format *format = &canvas->format;
    format->channels_last = work->inputs[0]->type.layout == FL_LAYOUT_CHANNELS_LAST;
    for (int link = 0; link < work->chain_length; link++) {
        const fl_step *step = work->chain[link].step;
        fl_random random = {fl_step_key(work, link, painter->slot)};
        const fl_image_step_class *class = fl_image_class_of(step);
        if (class)
            FL_TRY(class->fold(step, canvas, &random, error));
    }
    int64_t width = fl_canvas_length(canvas, FL_ACROSS), height = fl_canvas_length(canvas, FL_DOWN);
    if (!painter->out) {
        FL_TRY(fl_canvas_check_size(canvas, "would be", width, height, error));
        fl_type type = fl_type_of_image(&(fl_image_type){.dtype = format->dtype,
                                                         .channels = format->channels,
                                                         .height = height,
                                                         .width = width,
                                                         .channels_last = format->channels_last,
                                                         .frames = painter->frames});
        if (canvas->only_measures) {
            fl_work_set_shape(work, painter->slot, &type);
            return FL_OK;
        }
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
    fl_step_work *work = painter->work;
    fl_jpeg_indexes indexes = {.kv = fl_jpeg_index_file(work->loader_state, work->route)};
    fl_canvas canvas;
    fl_canvas_init(&canvas, image, work->budget);
    canvas.only_measures = fl_work_wants_shapes(work);
    canvas.kept_taps = &painter->taps;
    canvas.indexes = &indexes;
    if (painter->boxes)
        fl_canvas_attach_boxes(&canvas, painter->boxes);
    fl_status status = fold_and_render(painter, frame, &canvas, error);
    if (painter->frames == 0)
        work->decode_time += canvas.decode_time;
    work->counters[FL_JPEG_INDEXES_FOUND] += indexes.found;
    work->counters[FL_JPEG_INDEXES_BUILT] += indexes.built;
    if (status == FL_OK && canvas.warning && !work->warning) {
        work->warning = canvas.warning;
        work->warning_slot = painter->slot;
    }
    fl_canvas_free(&canvas);
    return status;
}

void fl_painter_free(fl_painter *painter) { fl_plane_taps_free(&painter->taps); }

/* Returns true if the type left the layout to a guess, and this row's shape contradicts the guess.
 * The type cannot tell that its last axis is the shortest if that axis is uneven. */
static bool belies_layout(const fl_type *type, const fl_image_type *image) {
    bool is_guessed = type->layout == FL_LAYOUT_UNKNOWN && type->pixels.sampled_channels == 0;
    return is_guessed && !image->channels_last && !fl_is_channel_count(image->channels) &&
           image->width < fl_min(image->channels, image->height);
}

/* Returns true if the channels were guessed to be last only because the first axis varies, and in
 * this row that axis is short enough to be the channels of grey, grey and alpha, RGB or RGBA. */
static bool suggests_mixed_modes(const fl_type *type, const fl_image_type *image) {
    return type->layout == FL_LAYOUT_UNKNOWN && image->channels_last &&
           type->shape[type->ndim - 3] == FL_UNEVEN && image->height <= 4 &&
           !fl_is_channel_count(image->channels);
}

fl_status fl_open_array(const fl_type *type, const fl_array *value, fl_image *out, int64_t *frames,
                        fl_error *error) {
    fl_image_type image = fl_name_dimensions(type, value->shape);
    int64_t expected = fl_channels_of(type);
    if (image.channels != expected && expected != FL_UNEVEN)
        return FL_FAIL(error, FL_ERROR_DATA, "the image is %s, but other rows have %lld channel%s",
                       fl_format_type(value->dtype, value->ndim, value->shape).text,
                       (long long)expected, expected == 1 ? "" : "s");
    if (belies_layout(type, &image))
        return FL_FAIL(error, FL_ERROR_DATA,
                       "the image is %s, so its channels seem to be last, but that axis varies "
                       "between rows; put AsImage(\"CHW\") first if it is the width, or else give "
                       "every row the same channels",
                       fl_format_type(value->dtype, value->ndim, value->shape).text);
    if (suggests_mixed_modes(type, &image))
        return FL_FAIL(error, FL_ERROR_DATA,
                       "the image is %s, so its channels seem to be first, but that axis varies "
                       "between rows; convert images of mixed modes to one first, or put "
                       "AsImage(\"HWC\") first if that axis is the height",
                       fl_format_type(value->dtype, value->ndim, value->shape).text);
    if (image.channels < 1 || image.channels > FL_MOST_CHANNELS)
        return FL_FAIL(error, FL_ERROR_DATA, "the image must have from 1 to %d channels, not %lld",
                       FL_MOST_CHANNELS, (long long)image.channels);
    FL_TRY(fl_image_check_size("would be", image.width, image.height, error));
    if (value->size == 0)
        return FL_FAIL(error, FL_ERROR_DATA, "the clip has no frames");
    *frames = image.frames;
    *out = fl_image_from_array(value->data, type->dtype, image.width, image.height,
                               (int)image.channels, image.channels_last);
    out->is_raw = type->pixels.is_raw;
    return FL_OK;
}

fl_status fl_open_frames(const fl_column *column, int64_t slot, fl_image *out, int64_t *frames,
                         fl_error *error) {
    fl_array value = fl_column_get(column, slot);
    *frames = 0;
    if (!value.data)
        return FL_FAIL(error, FL_ERROR_DATA, "the image is missing%s",
                       value.dtype != FL_BYTES
                           ? ""
                           : "; if a tar shard mixes extensions, name them all, as in "
                             "\"jpg;jpeg;png\"; if the row has a path in place of bytes, read the "
                             "file first, as "
                             "in transform(\"image.path\", Download(), into=\"image.bytes\")");
    if (value.dtype == FL_BYTES)
        return fl_image_open(out, value.data, value.size, error);
    return fl_open_array(&column->type, &value, out, frames, error);
}

fl_status fl_paint_frames(fl_painter *painter, fl_image first, fl_error *error) {
    for (int64_t frame = 0; frame < fl_max(painter->frames, 1); frame++, first.data += first.size)
        FL_TRY(fl_paint(painter, frame, &first, error));
    return FL_OK;
}

/* The run state of steps that make several views of one encoded image. */
typedef struct view_state {
    fl_carried_state base;
    fl_shared_image image;
} view_state;

static void destroy_view_state(fl_carried_state *state) {
    fl_shared_image_clear(&((view_state *)state)->image);
    free(state);
}

/* Returns NULL if memory ran out. */
static fl_shared_image *obtain_shared_image(fl_carried_state **state) {
    view_state *made = *state ? NULL : calloc(1, sizeof *made);
    if (made) {
        made->base.destroy = destroy_view_state;
        *state = &made->base;
    }
    return *state ? &((view_state *)*state)->image : NULL;
}

static fl_status paint_view(fl_painter *painter, fl_error *error) {
    fl_shared_image *shared = obtain_shared_image(painter->work->run_state);
    if (!shared)
        return FL_OUT_OF_MEMORY(error);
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
        fl_painter painter = {.work = work, .slot = work->slots[work->done]};
        fl_status status = paint_row(&painter, error);
        fl_painter_free(&painter);
        FL_TRY(status);
    }
    return FL_OK;
}

fl_status fl_run_image_steps(const fl_step *step, fl_step_work *work, fl_error *error) {
    return fl_paint_rows(work, work->run_state ? paint_view : paint_value, error);
}
