/* The fused pass. Each row of the result is resized down, resized across, split into channels and
 * scaled while it is in the first-level cache, and is written to memory once. The rows come from
 * RGBA pixels or from planes, and go to a writer. */
#pragma once

#include "base/numbers.h"
#include "image/canvas/canvas.h"

/* Takes the rows of a result as the source stores them, and writes them upright, in its format. */
typedef struct fl_writer {
    const fl_kernels *kernels;
    const fl_pixel_format *format;
    uint8_t *out;
    size_t width, height; /* of the result */
    size_t stored_width, stored_height;
    fl_scaling scalings[4];
    fl_buffer *rows; /* holds these three */
    uint8_t *levels, *gathered, *opaque;
    fl_buffer *sideways; /* the whole result, if it is still to be transposed */
} fl_writer;

void fl_write_pixels(const fl_writer *writer, size_t y, const uint8_t *rgba);
void fl_write_planes(const fl_writer *writer, size_t y, const uint8_t *const rgb[3]);

static inline int64_t fl_row_room(int64_t pixels) {
    return fl_round_up(pixels * FL_PIXEL_BYTES, FL_ALIGNMENT);
}

/* The last group of taps may reach past the row, with weights of zero. */
static inline int64_t fl_room_before_across(const fl_taps *grouped) {
    return fl_row_room(grouped->length + (int64_t)grouped->stride * FL_TAP_GROUP);
}

/* Whether the taps along it are the stored pixels, in order. */
static inline bool fl_axis_is_copied(const fl_axis *axis) {
    return axis->source.length == axis->scaled_length &&
           axis->source.mirrored == axis->window.mirrored;
}

FL_CHECKED fl_status fl_render_pixels(fl_canvas *canvas, int shrink, const fl_writer *writer,
                                      fl_error *error);
FL_CHECKED fl_status fl_render_planes(fl_canvas *canvas, int shrink, const fl_writer *writer,
                                      fl_error *error);
