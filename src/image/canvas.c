#include "image/canvas.h"

#include <string.h>

#include "base/numbers.h"

static fl_axis whole_axis(int64_t length) {
    return (fl_axis){{0, length, false}, length, {0, length, false}};
}

void fl_canvas_orient(fl_canvas *canvas, int orientation) {
    canvas->axes[FL_ACROSS] = whole_axis(canvas->source.width);
    canvas->axes[FL_DOWN] = whole_axis(canvas->source.height);
    canvas->resized = false;
    canvas->filter = FL_FILTER_NEAREST;
    canvas->transposed = orientation >= 5;
    /* Orientations 5 to 8 are 1 to 4 after a transposition. */
    int flips = (orientation - 1) % 4;
    if (flips == 1 || flips == 2)
        fl_canvas_flip(canvas, FL_ACROSS);
    if (flips == 2 || flips == 3)
        fl_canvas_flip(canvas, FL_DOWN);
}

void fl_canvas_init(fl_canvas *canvas, const fl_image *source, fl_budget *budget) {
    *canvas = (fl_canvas){
        .source = *source,
        .format = {.channels = source->channels > 0 ? source->channels : 3,
                   .dtype = FL_UINT8,
                   .deviation = {1, 1, 1, 1}},
        .budget = budget,
    };
    fl_canvas_orient(canvas, source->orientation);
}

void fl_canvas_free(fl_canvas *canvas) { fl_buffer_release(canvas->held); }

static int stored_axis(const fl_canvas *canvas, fl_direction direction) {
    return (direction == FL_DOWN) != canvas->transposed;
}

int64_t fl_canvas_length(const fl_canvas *canvas, fl_direction direction) {
    return canvas->axes[stored_axis(canvas, direction)].window.length;
}

static void narrow(fl_stretch *window, int64_t start, int64_t length) {
    window->start += window->mirrored ? window->length - start - length : start;
    window->length = length;
}

void fl_canvas_crop(fl_canvas *canvas, fl_region region) {
    narrow(&canvas->axes[stored_axis(canvas, FL_ACROSS)].window, region.x, region.width);
    narrow(&canvas->axes[stored_axis(canvas, FL_DOWN)].window, region.y, region.height);
}

void fl_canvas_flip(fl_canvas *canvas, fl_direction direction) {
    fl_stretch *window = &canvas->axes[stored_axis(canvas, direction)].window;
    window->mirrored = !window->mirrored;
}

fl_status fl_canvas_check_size(int64_t width, int64_t height, fl_error *error) {
    if (width < 1 || height < 1 || fl_size_product(width, height) > FL_MAX_PIXELS)
        return FL_FAIL(error, FL_ERROR_DATA,
                       "the image would be %lldx%lld; it must have from 1 to %lld pixels",
                       (long long)width, (long long)height, (long long)FL_MAX_PIXELS);
    return FL_OK;
}

static fl_status create_pixels(const fl_canvas *canvas, int64_t width, int64_t height,
                               fl_buffer **out, fl_error *error) {
    FL_TRY(fl_canvas_check_size(width, height, error));
    return fl_buffer_create(canvas->budget, width * height * FL_PIXEL_BYTES, out, error);
}

static void start_from(fl_canvas *canvas, fl_buffer *pixels, int64_t width, int64_t height) {
    fl_buffer_release(canvas->held);
    canvas->held = pixels;
    canvas->source = fl_image_from_array(pixels->data, width, height, FL_PIXEL_BYTES, true);
    fl_canvas_orient(canvas, 1);
}

static fl_status flatten(fl_canvas *canvas, fl_error *error) {
    int64_t width = fl_canvas_length(canvas, FL_ACROSS), height = fl_canvas_length(canvas, FL_DOWN);
    fl_buffer *pixels;
    FL_TRY(create_pixels(canvas, width, height, &pixels, error));
    fl_pixel_format rgba = {.channels = FL_PIXEL_BYTES, .channels_last = true, .dtype = FL_UINT8};
    fl_status status = fl_canvas_render(canvas, &rgba, pixels->data, error);
    if (status == FL_OK)
        start_from(canvas, pixels, width, height);
    else
        fl_buffer_release(pixels);
    return status;
}

static void scale_axis(fl_axis *axis, int64_t length) {
    *axis = (fl_axis){axis->window, length, {0, length, false}};
}

fl_status fl_canvas_resize(fl_canvas *canvas, int64_t width, int64_t height, fl_filter filter,
                           fl_error *error) {
    if (width == fl_canvas_length(canvas, FL_ACROSS) && height == fl_canvas_length(canvas, FL_DOWN))
        return FL_OK;
    /* Each side alone: a crop may yet keep a small part of a very long image. */
    FL_TRY(fl_canvas_check_size(width, 1, error));
    FL_TRY(fl_canvas_check_size(1, height, error));
    if (canvas->resized)
        FL_TRY(flatten(canvas, error));
    scale_axis(&canvas->axes[stored_axis(canvas, FL_ACROSS)], width);
    scale_axis(&canvas->axes[stored_axis(canvas, FL_DOWN)], height);
    canvas->resized = true;
    canvas->filter = filter;
    return FL_OK;
}

/* The pixel that shows at `index`, which may lie outside [0, length); -1 for the fill. */
static int64_t padded_index(int64_t index, int64_t length, fl_pad_mode mode) {
    if (index >= 0 && index < length)
        return index;
    if (mode == FL_PAD_CONSTANT)
        return -1;
    if (mode == FL_PAD_EDGE || length == 1)
        return fl_clamp(index, 0, length - 1);
    int64_t period = mode == FL_PAD_REFLECT ? 2 * length - 2 : 2 * length;
    int64_t phase = (index % period + period) % period;
    return phase < length ? phase : period - phase - (mode == FL_PAD_SYMMETRIC);
}

fl_status fl_canvas_pad(fl_canvas *canvas, const fl_padding *padding, fl_error *error) {
    if (!padding->left && !padding->top && !padding->right && !padding->bottom)
        return FL_OK;
    FL_TRY(flatten(canvas, error));
    const fl_image *inner = &canvas->source;
    int64_t width = padding->left + inner->width + padding->right;
    int64_t height = padding->top + inner->height + padding->bottom;
    fl_buffer *pixels;
    FL_TRY(create_pixels(canvas, width, height, &pixels, error));
    uint8_t *out = pixels->data;
    for (int64_t y = 0; y < height; y++) {
        int64_t row = padded_index(y - padding->top, inner->height, padding->mode);
        for (int64_t x = 0; x < width; x++, out += FL_PIXEL_BYTES) {
            int64_t column = padded_index(x - padding->left, inner->width, padding->mode);
            memcpy(out,
                   row < 0 || column < 0
                       ? padding->fill
                       : inner->data + (row * inner->width + column) * FL_PIXEL_BYTES,
                   FL_PIXEL_BYTES);
        }
    }
    start_from(canvas, pixels, width, height);
    return FL_OK;
}
