/* The fused pass over RGBA pixels.
 *
 * Pillow resizes horizontally first. Resizing vertically first is cheaper, and with a bilinear
 * filter the result differs only in rounding. Bicubic and Lanczos filters overshoot and are clipped
 * between the two resizes, so they keep Pillow's order. */
#include <string.h>

#include "base/clock.h"
#include "image/render/render.h"

typedef struct pass {
    const fl_kernels *kernels;
    fl_taps across, down;
    fl_pixels pixels;
    bool copy_across;
    bool premultiplied;
    fl_buffer *rows; /* Holds the two scratch rows below. */
    uint8_t *after_down, *after_across;
} pass;

/* ITU-R 601 luma, with Pillow's rounding. */
static void make_grey(uint8_t *pixel, size_t count) {
    for (; count > 0; count--, pixel += FL_PIXEL_BYTES)
        pixel[0] = pixel[1] = pixel[2] =
            (uint8_t)((pixel[0] * 19595 + pixel[1] * 38470 + pixel[2] * 7471 + 0x8000) >> 16);
}

/* Multiplying by alpha keeps the colour of a transparent pixel from bleeding into its
 * neighbours. */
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

static fl_status decode_needed_pixels(pass *pass, fl_canvas *canvas, int shrink, fl_error *error) {
    const fl_axis *across = &canvas->axes[FL_ACROSS];
    FL_TRY(fl_taps_create(&pass->across, across, canvas->filter, shrink, canvas->budget, error));
    FL_TRY(fl_taps_create(&pass->down, &canvas->axes[FL_DOWN], canvas->filter, shrink,
                          canvas->budget, error));
    pass->copy_across = fl_axis_is_copied(across);
    FL_TRY(fl_taps_group(&pass->across, canvas->budget, error));

    fl_region region = {pass->across.first, pass->down.first, pass->across.length,
                        pass->down.length};
    fl_decode_request request = {
        .region = region, .shrink = shrink, .budget = canvas->budget, .indexes = canvas->indexes};
    int64_t start = fl_now();
    fl_status status =
        canvas->source.codec->decode(&canvas->source, &request, &pass->pixels, error);
    canvas->decode_time += fl_now() - start;
    FL_TRY(status);
    if (pass->pixels.warning)
        canvas->warning = pass->pixels.warning;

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

static fl_status create_rows(pass *pass, fl_budget *budget, fl_error *error) {
    int64_t down = fl_room_before_across(&pass->across);
    FL_TRY(fl_buffer_create(budget, down + fl_row_room(pass->across.count), &pass->rows, error));
    pass->after_down = memset(pass->rows->data, 0, (size_t)down);
    pass->after_across = pass->after_down + down;
    return FL_OK;
}

/* Resizes every decoded row horizontally, so that only the vertical resize remains. */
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

static fl_status run_pass(pass *pass, fl_canvas *canvas, int shrink, const fl_writer *writer,
                          fl_error *error) {
    FL_TRY(decode_needed_pixels(pass, canvas, shrink, error));
    FL_TRY(create_rows(pass, canvas->budget, error));
    if (fl_filter_overshoots(canvas->filter) && !canvas->transposed && !pass->copy_across)
        FL_TRY(resize_all_across(pass, canvas->budget, error));
    for (size_t y = 0; y < writer->stored_height; y++)
        fl_write_pixels(writer, y, resize_row(pass, y, writer->stored_width));
    return FL_OK;
}

fl_status fl_render_pixels(fl_canvas *canvas, int shrink, const fl_writer *writer,
                           fl_error *error) {
    pass pass = {.kernels = writer->kernels};
    fl_status status = run_pass(&pass, canvas, shrink, writer, error);
    fl_buffer_release(pass.across.buffer);
    fl_buffer_release(pass.down.buffer);
    fl_buffer_release(pass.pixels.buffer);
    fl_buffer_release(pass.rows);
    return status;
}
