/* Adds a border to a canvas of any dtype. */
#include <string.h>

#include "base/numbers.h"
#include "image/canvas/moves.h"

int64_t fl_padded_index(int64_t index, int64_t length, fl_pad_mode mode) {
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

/* One channel that is being padded. */
typedef struct plane {
    const fl_padding *padding;
    int64_t width; /* Without the border. */
    int64_t size;  /* The bytes in a sample. */
    union {
        uint8_t uint8;
        uint16_t uint16;
        float float32;
    } fill;
} plane;

static void copy_sample(uint8_t *out, const void *in, int64_t size) {
    switch (size) {
    case 1: memcpy(out, in, 1); break;
    case 2: memcpy(out, in, 2); break;
    default: memcpy(out, in, 4); break;
    }
}

static void fill_run(const plane *plane, uint8_t *out, int64_t count) {
    if (plane->size == 1)
        memset(out, plane->fill.uint8, (size_t)count);
    else
        for (int64_t i = 0; i < count; i++)
            copy_sample(out + i * plane->size, &plane->fill, plane->size);
}

/* Writes `count` pixels of the border beside the row `in`, from the pixel numbered `first`. */
static void extend_row(const plane *plane, uint8_t *out, const uint8_t *in, int64_t first,
                       int64_t count) {
    fl_pad_mode mode = plane->padding->mode;
    int64_t size = plane->size;
    if (mode == FL_PAD_CONSTANT)
        fill_run(plane, out, count);
    else
        for (int64_t i = 0; i < count; i++)
            copy_sample(out + i * size, in + fl_padded_index(first + i, plane->width, mode) * size,
                        size);
}

static void pad_plane(const plane *plane, uint8_t *out, const uint8_t *in, int64_t height) {
    const fl_padding *padding = plane->padding;
    int64_t width = padding->left + plane->width + padding->right, size = plane->size;
    for (int64_t y = -padding->top; y < height + padding->bottom; y++, out += width * size) {
        int64_t source = fl_padded_index(y, height, padding->mode);
        if (source < 0) {
            fill_run(plane, out, width);
            continue;
        }
        const uint8_t *row = in + source * plane->width * size;
        extend_row(plane, out, row, -padding->left, padding->left);
        memcpy(out + padding->left * size, row, (size_t)(plane->width * size));
        extend_row(plane, out + (width - padding->right) * size, row, plane->width, padding->right);
    }
}

fl_status fl_canvas_pad(fl_canvas *canvas, const fl_padding *padding, fl_error *error) {
    if (!padding->left && !padding->top && !padding->right && !padding->bottom)
        return FL_OK;
    int64_t width = padding->left + fl_canvas_length(canvas, FL_ACROSS) + padding->right;
    int64_t height = padding->top + fl_canvas_length(canvas, FL_DOWN) + padding->bottom;
    FL_TRY(fl_image_check_size("would be", width, height, error));
    fl_canvas_record(canvas, (fl_move){.kind = FL_MOVE_PAD,
                                       .after = {width, height},
                                       .shift = {padding->left, padding->top},
                                       .pad_mode = padding->mode});
    if (canvas->only_measures) {
        fl_canvas_start_from(canvas, NULL, width, height);
        return FL_OK;
    }
    fl_raster inner;
    FL_TRY(fl_canvas_finish_cast(canvas, error));
    FL_TRY(fl_canvas_rasterise(canvas, &inner, error));
    fl_buffer *padded;
    FL_TRY(fl_canvas_create_raster(canvas, width, height, &padded, error));
    plane plane = {.padding = padding, .width = inner.width, .size = fl_dtype_size(canvas->dtype)};
    for (int channel = 0; channel < inner.channels; channel++) {
        float fill = fl_channel_value(padding->fill, channel);
        fl_cast(&plane.fill, canvas->dtype, &fill, FL_FLOAT32, 1, false);
        pad_plane(&plane, padded->data + channel * height * width * plane.size,
                  inner.data + channel * inner.height * inner.width * plane.size, inner.height);
    }
    fl_canvas_start_from(canvas, padded, width, height);
    return FL_OK;
}
