/* The fused pass. Each row of the result is resized down, resized across, split into channels and
 * scaled while it is in the first-level cache, and is written to memory once.
 *
 * Pillow resizes across first. Down first is cheaper, and with a bilinear filter differs only in
 * rounding. A bicubic filter overshoots and is clipped in between, so it keeps Pillow's order. */
#include <string.h>

#include "base/clock.h"
#include "base/numbers.h"
#include "image/canvas.h"
#include "kernels/cast.h"

/* The codec may shrink the image while at least this many pixels are left for each of the result's,
 * in both directions. With 2, a busy photograph differs from Pillow's by over two levels. */
enum { MIN_OVERSAMPLING = 4 };

typedef struct pass {
    const fl_kernels *kernels;
    const fl_pixel_format *format;
    uint8_t *out;
    size_t width, height; /* of the result */
    fl_scaling scalings[4];

    fl_taps across, down;
    fl_pixels pixels;
    bool copy_across; /* the taps across are the stored pixels, in order */
    bool premultiplied;

    fl_buffer *rows; /* holds these four */
    uint8_t *after_down, *after_across, *levels, *gathered;
    fl_buffer *sideways; /* the whole result, if it is still to be transposed */
} pass;

static int choose_shrink(const fl_canvas *canvas) {
    int shrink = canvas->filter == FL_FILTER_NEAREST ? 1 : canvas->source.max_shrink;
    for (const fl_axis *axis = canvas->axes; axis < canvas->axes + 2; axis++)
        while (shrink > 1 && axis->source.length < axis->scaled_length * shrink * MIN_OVERSAMPLING)
            shrink /= 2;
    return shrink;
}

/* ITU-R 601 luma, with Pillow's rounding. */
static void make_grey(uint8_t *pixel, size_t count) {
    for (; count > 0; count--, pixel += FL_PIXEL_BYTES)
        pixel[0] = pixel[1] = pixel[2] =
            (uint8_t)((pixel[0] * 19595 + pixel[1] * 38470 + pixel[2] * 7471 + 0x8000) >> 16);
}

/* So that the colour of a transparent pixel does not bleed into its neighbours. */
static void premultiply(uint8_t *pixel, size_t count) {
    for (; count > 0; count--, pixel += FL_PIXEL_BYTES)
        for (int channel = 0; channel < 3; channel++)
            pixel[channel] = (uint8_t)((pixel[channel] * pixel[3] + 127) / 255);
}

static void unpremultiply(uint8_t *pixel, size_t count) {
    for (; count > 0; count--, pixel += FL_PIXEL_BYTES)
        for (int channel = 0; channel < 3 && pixel[3] > 0 && pixel[3] < 255; channel++)
            pixel[channel] = (uint8_t)fl_min(pixel[channel] * 255 / pixel[3], 255);
}

static fl_status decode_needed_pixels(pass *pass, fl_canvas *canvas, fl_error *error) {
    int shrink = choose_shrink(canvas);
    const fl_axis *across = &canvas->axes[FL_ACROSS];
    FL_TRY(fl_taps_create(&pass->across, across, canvas->filter, shrink, canvas->budget, error));
    FL_TRY(fl_taps_create(&pass->down, &canvas->axes[FL_DOWN], canvas->filter, shrink,
                          canvas->budget, error));
    pass->copy_across = across->source.length == across->scaled_length &&
                        across->source.mirrored == across->window.mirrored;
    FL_TRY(fl_taps_group(&pass->across, canvas->budget, error));

    fl_region region = {pass->across.first, pass->down.first, pass->across.length,
                        pass->down.length};
    fl_decode_request request = {region, shrink, canvas->budget};
    int64_t start = fl_now();
    fl_status status =
        canvas->source.codec->decode(&canvas->source, &request, &pass->pixels, error);
    canvas->decode_time += fl_now() - start;
    FL_TRY(status);

    pass->premultiplied = canvas->format.channels == 4 && canvas->filter != FL_FILTER_NEAREST;
    for (size_t y = 0; y < (size_t)region.height; y++) {
        uint8_t *row = pass->pixels.data + y * pass->pixels.stride;
        if (canvas->format.channels == 1)
            make_grey(row, (size_t)region.width);
        if (pass->premultiplied)
            premultiply(row, (size_t)region.width);
    }
    return FL_OK;
}

static int64_t row_bytes(int64_t pixels) {
    return fl_round_up(pixels * FL_PIXEL_BYTES, FL_ALIGNMENT);
}

static fl_status create_rows(pass *pass, const fl_canvas *canvas, fl_error *error) {
    /* The last group of taps may reach past the row, with weights of zero. */
    int64_t down = row_bytes(pass->across.length + (int64_t)pass->across.stride * FL_TAP_GROUP);
    int64_t across = row_bytes(pass->across.count), result = row_bytes((int64_t)pass->width);
    FL_TRY(fl_buffer_create(canvas->budget, down + across + 2 * result, &pass->rows, error));
    pass->after_down = memset(pass->rows->data, 0, (size_t)down);
    pass->after_across = pass->after_down + down;
    pass->levels = pass->after_across + across;
    pass->gathered = pass->levels + result;
    if (!canvas->transposed)
        return FL_OK;
    return fl_buffer_create(canvas->budget, (int64_t)(pass->width * pass->height) * FL_PIXEL_BYTES,
                            &pass->sideways, error);
}

/* One scaling for each plane, or a single one in which the channels take turns. */
static void spread_scalings(pass *pass) {
    const fl_pixel_format *format = pass->format;
    for (int plane = 0; plane < (format->channels_last ? 1 : format->channels); plane++) {
        pass->scalings[plane].to_unit_range = format->to_unit_range;
        for (int i = 0; i < FL_SCALING_PERIOD; i++) {
            int channel = format->channels_last ? i % format->channels : plane;
            pass->scalings[plane].mean[i] = format->mean[channel];
            pass->scalings[plane].deviation[i] = format->deviation[channel];
        }
    }
}

static fl_scale_kernel *scale_kernel(const fl_kernels *kernels, fl_dtype dtype) {
    if (dtype == FL_FLOAT32)
        return kernels->scale_to_float32;
    return dtype == FL_FLOAT16 ? kernels->scale_to_float16 : kernels->scale_to_bfloat16;
}

static void write_row(const pass *pass, size_t y, const uint8_t *row) {
    const fl_pixel_format *format = pass->format;
    size_t channels = (size_t)format->channels, width = pass->width;
    size_t planes = format->channels_last ? 1 : channels, length = width * channels / planes;
    size_t value_size = (size_t)fl_dtype_size(format->dtype);
    size_t plane_size = pass->height * length * value_size;
    uint8_t *out = pass->out + y * length * value_size;

    bool scaled = format->dtype != FL_UINT8;
    uint8_t *levels = scaled ? pass->levels : out;
    if (format->channels_last)
        pass->kernels->pack_channels(levels, row, channels, width);
    else
        pass->kernels->split_channels(levels, scaled ? width : plane_size, row, channels, width);
    for (size_t plane = 0; plane < planes && scaled; plane++)
        scale_kernel(pass->kernels, format->dtype)(
            out + plane * plane_size, levels + plane * length, length, &pass->scalings[plane]);
}

/* Replaces the pixels with ones that only need resizing down. */
static fl_status resize_all_across(pass *pass, fl_budget *budget, fl_error *error) {
    fl_taps *across = &pass->across;
    fl_region region = {0, 0, across->count, pass->down.length};
    fl_pixels resized;
    FL_TRY(fl_pixels_create(&resized, region, region, budget, error));
    for (size_t y = 0; y < (size_t)region.height; y++) {
        memcpy(pass->after_down, pass->pixels.data + y * pass->pixels.stride,
               (size_t)across->length * FL_PIXEL_BYTES);
        pass->kernels->resize_across(resized.data + y * resized.stride, pass->after_down,
                                     across->starts, across->weights, across->stride,
                                     (size_t)across->count);
    }
    fl_buffer_release(pass->pixels.buffer);
    pass->pixels = resized;
    pass->copy_across = true;
    return FL_OK;
}

static const uint8_t *resize_row(const pass *pass, size_t y, size_t width) {
    const fl_taps *down = &pass->down, *across = &pass->across;
    const uint8_t *first = pass->pixels.data + (size_t)down->starts[y] * pass->pixels.stride;
    size_t size = (pass->copy_across ? width : (size_t)across->length) * FL_PIXEL_BYTES;
    uint8_t *row = pass->after_across, *sums = pass->copy_across ? row : pass->after_down;
    if (down->lengths[y] > 1)
        pass->kernels->resize_down(sums, first, pass->pixels.stride,
                                   down->weights + y * down->stride, (size_t)down->lengths[y],
                                   size);
    else
        memcpy(sums, first, size);
    if (!pass->copy_across)
        pass->kernels->resize_across(row, pass->after_down, across->starts, across->weights,
                                     across->stride, (size_t)across->count);
    if (pass->premultiplied)
        unpremultiply(row, width);
    return row;
}

static void write_transposed(const pass *pass) {
    size_t stride = pass->height * FL_PIXEL_BYTES;
    for (size_t x = 0; x < pass->width; x++)
        memcpy(pass->sideways->data + x * stride, resize_row(pass, x, pass->height), stride);
    for (size_t y = 0; y < pass->height; y++) {
        for (size_t x = 0; x < pass->width; x++)
            memcpy(pass->gathered + x * FL_PIXEL_BYTES,
                   pass->sideways->data + x * stride + y * FL_PIXEL_BYTES, FL_PIXEL_BYTES);
        write_row(pass, y, pass->gathered);
    }
}

static fl_status run_pass(pass *pass, fl_canvas *canvas, fl_error *error) {
    FL_TRY(decode_needed_pixels(pass, canvas, error));
    FL_TRY(create_rows(pass, canvas, error));
    if (canvas->filter == FL_FILTER_BICUBIC && !canvas->transposed && !pass->copy_across)
        FL_TRY(resize_all_across(pass, canvas->budget, error));
    spread_scalings(pass);
    if (canvas->transposed)
        write_transposed(pass);
    else
        for (size_t y = 0; y < pass->height; y++)
            write_row(pass, y, resize_row(pass, y, pass->width));
    pass->kernels->finish_stores();
    return FL_OK;
}

fl_status fl_canvas_render(fl_canvas *canvas, const fl_pixel_format *format, void *out,
                           fl_error *error) {
    pass pass = {
        .kernels = fl_best_kernels(),
        .format = format,
        .out = out,
        .width = (size_t)fl_canvas_length(canvas, FL_ACROSS),
        .height = (size_t)fl_canvas_length(canvas, FL_DOWN),
    };
    fl_status status = run_pass(&pass, canvas, error);
    fl_buffer_release(pass.across.buffer);
    fl_buffer_release(pass.down.buffer);
    fl_buffer_release(pass.pixels.buffer);
    fl_buffer_release(pass.rows);
    fl_buffer_release(pass.sideways);
    return status;
}
