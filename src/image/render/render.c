#include "image/render/render.h"

#include <string.h>

#include "image/wide/wide.h"
#include "kernels/cast.h"
#include "kernels/padding/padding.h"

/* The codec may shrink the image as long as this many source pixels remain for each output pixel,
 * in both directions. With 2, a detailed photograph differs from Pillow's result by over two
 * levels. */
enum { MIN_OVERSAMPLING = 4 };

static int choose_shrink(const fl_canvas *canvas) {
    int shrink = canvas->filter == FL_FILTER_NEAREST ? 1 : canvas->source.max_shrink;
    for (const fl_axis *axis = canvas->axes; axis < canvas->axes + 2; axis++)
        while (shrink > 1 && axis->source.length < axis->scaled_length * shrink * MIN_OVERSAMPLING)
            shrink /= 2;
    return shrink;
}

/* Planes are preferred, except for what only the pass over RGBA pixels can do. That pass can change
 * the number of channels, and keeps Pillow's order of resizing for a filter that overshoots. It
 * also gives exactly Pillow's colours, which matters when no filter blurs them. Inexact planes,
 * which are a JPEG's, are used with such a filter all the same. */
static bool prefers_planes(const fl_canvas *canvas) {
    const fl_image *source = &canvas->source;
    if (!source->codec->decode)
        return true;
    return source->planar.count > 0 && canvas->format.channels == 3 &&
           (source->planar.is_inexact ? canvas->filter != FL_FILTER_NEAREST
                                      : !fl_filter_overshoots(canvas->filter));
}

/* Sets up one scaling for each plane or, with channels last, one in which the channels
 * alternate. */
static void spread_scalings(fl_writer *writer) {
    const fl_pixel_format *format = writer->format;
    for (int plane = 0; plane < (format->channels_last ? 1 : format->channels); plane++) {
        writer->scalings[plane].to_unit_range = format->is_normalised;
        for (int i = 0; i < FL_SCALING_PERIOD; i++) {
            int channel = format->channels_last ? i % format->channels : plane;
            writer->scalings[plane].mean[i] = fl_channel_value(format->mean, channel);
            writer->scalings[plane].deviation[i] = fl_channel_value(format->deviation, channel);
        }
    }
}

static fl_status open_writer(fl_writer *writer, const fl_canvas *canvas, fl_error *error) {
    spread_scalings(writer);
    int64_t row = fl_row_room(fl_max((int64_t)writer->width, (int64_t)writer->stored_width));
    FL_TRY(fl_buffer_create(canvas->budget, 3 * row, &writer->rows, error));
    writer->levels = writer->rows->data;
    writer->gathered = writer->levels + row;
    writer->opaque = memset(writer->gathered + row, UINT8_MAX, writer->stored_width);
    if (!canvas->transposed)
        return FL_OK;
    return fl_buffer_create(canvas->budget,
                            (int64_t)(writer->width * writer->height) * FL_PIXEL_BYTES,
                            &writer->sideways, error);
}

/* Writes `length` levels to the output in its dtype. They are a row of one plane or, with channels
 * last, a row of interleaved channels. */
static void store_levels(const fl_writer *writer, size_t plane, size_t y, const uint8_t *levels,
                         size_t length) {
    fl_dtype dtype = writer->format->dtype;
    uint8_t *out =
        writer->out + (plane * writer->height + y) * length * (size_t)fl_dtype_size(dtype);
    if (dtype == FL_UINT8) {
        memcpy(out, levels, length);
        return;
    }
    fl_scale_kernel_for(writer->kernels, dtype)(out, levels, length, &writer->scalings[plane]);
}

static void write_upright(const fl_writer *writer, size_t y, const uint8_t *rgba) {
    size_t channels = (size_t)writer->format->channels, width = writer->width;
    if (writer->format->channels_last) {
        writer->kernels->pack_channels(writer->levels, rgba, channels, width);
        store_levels(writer, 0, y, writer->levels, width * channels);
        return;
    }
    writer->kernels->split_channels(writer->levels, width, rgba, channels, width);
    for (size_t plane = 0; plane < channels; plane++)
        store_levels(writer, plane, y, writer->levels + plane * width, width);
}

void fl_write_pixels(const fl_writer *writer, size_t y, const uint8_t *rgba) {
    size_t size = writer->stored_width * FL_PIXEL_BYTES;
    if (writer->sideways)
        memcpy(writer->sideways->data + y * size, rgba, size);
    else
        write_upright(writer, y, rgba);
}

void fl_write_planes(const fl_writer *writer, size_t y, const uint8_t *const rgb[3]) {
    if (writer->sideways || writer->format->channels_last) {
        const uint8_t *channels[] = {rgb[0], rgb[1], rgb[2], writer->opaque};
        writer->kernels->merge_channels(writer->gathered, channels, writer->stored_width);
        fl_write_pixels(writer, y, writer->gathered);
        return;
    }
    for (size_t plane = 0; plane < 3; plane++)
        store_levels(writer, plane, y, rgb[plane], writer->width);
}

static void write_transposed(const fl_writer *writer) {
    size_t stride = writer->stored_width * FL_PIXEL_BYTES;
    for (size_t y = 0; y < writer->height; y++) {
        for (size_t x = 0; x < writer->width; x++)
            memcpy(writer->gathered + x * FL_PIXEL_BYTES,
                   writer->sideways->data + x * stride + y * FL_PIXEL_BYTES, FL_PIXEL_BYTES);
        write_upright(writer, y, writer->gathered);
    }
}

static fl_status render_levels(fl_canvas *canvas, const fl_pixel_format *format, void *out,
                               fl_error *error) {
    fl_writer writer = {
        .kernels = fl_best_kernels(),
        .format = format,
        .out = out,
        .width = (size_t)fl_canvas_length(canvas, FL_ACROSS),
        .height = (size_t)fl_canvas_length(canvas, FL_DOWN),
        .stored_width = (size_t)canvas->axes[FL_ACROSS].window.length,
        .stored_height = (size_t)canvas->axes[FL_DOWN].window.length,
    };
    fl_status status = open_writer(&writer, canvas, error);
    if (status == FL_OK)
        status = prefers_planes(canvas)
                     ? fl_render_planes(canvas, choose_shrink(canvas), &writer, error)
                     : FL_DECLINED;
    if (status == FL_DECLINED)
        status = fl_render_pixels(canvas, choose_shrink(canvas), &writer, error);
    if (status == FL_OK && writer.sideways)
        write_transposed(&writer);
    writer.kernels->finish_stores();
    fl_buffer_release(writer.rows);
    fl_buffer_release(writer.sideways);
    return status;
}

fl_status fl_canvas_render(fl_canvas *canvas, const fl_pixel_format *format, void *out,
                           fl_error *error) {
    FL_TRY(fl_canvas_is_wide(canvas) ? fl_render_wide(canvas, format, out, error)
                                     : render_levels(canvas, format, out, error));
    fl_erased result = {.data = out,
                        .dtype = format->dtype,
                        .channels = format->channels,
                        .width = fl_canvas_length(canvas, FL_ACROSS),
                        .height = fl_canvas_length(canvas, FL_DOWN),
                        .channels_last = format->channels_last};
    for (size_t i = 0; i < FL_VECTOR_COUNT(&canvas->erasures, fl_erasure); i++)
        fl_erase(&result, (const fl_erasure *)canvas->erasures.data + i);
    return FL_OK;
}
