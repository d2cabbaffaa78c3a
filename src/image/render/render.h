/* The fused pass behind fl_canvas_render(). This header is private to its folder.
 *
 * Each row of the result is resized vertically ("down"), resized horizontally ("across"), split
 * into channels and converted to floats while it is in the L1 cache. It is then written to memory
 * once. pixels.c makes the rows from RGBA pixels, and planes.c makes them from planes. Both pass
 * their rows to a writer. */
#pragma once

#include "base/numbers.h"
#include "image/canvas/canvas.h"

/* Takes resized rows in the source's stored orientation, and writes them to the output upright and
 * in the requested format. */
typedef struct fl_writer {
    const fl_kernels *kernels;
    const fl_pixel_format *format;
    uint8_t *out;
    size_t width, height;               /* The size of the upright result. */
    size_t stored_width, stored_height; /* The size of the result before any transposition. */
    fl_scaling scalings[4];
    fl_buffer *rows;     /* Holds the three scratch rows below. */
    uint8_t *levels;     /* A row in the output's channel layout, before conversion to floats. */
    uint8_t *gathered;   /* An RGBA row, assembled from planes or from a column. */
    uint8_t *opaque;     /* A row of alpha values, all 255. */
    fl_buffer *sideways; /* Collects the whole result if it must be transposed; otherwise NULL. */
} fl_writer;

/* These write row `y`, of `stored_width` pixels. The rows may come in any order. */
void fl_write_pixels(const fl_writer *writer, size_t y, const uint8_t *rgba);
void fl_write_planes(const fl_writer *writer, size_t y, const uint8_t *const rgb[3]);

/* Returns the bytes in an aligned row of RGBA pixels. */
static inline int64_t fl_row_room(int64_t pixels) {
    return fl_round_up(pixels * FL_PIXEL_BYTES, FL_ALIGNMENT);
}

/* Returns the bytes to allocate for an input row of resize_across. The last group of taps may read
 * past the row's pixels, with weights of zero. */
static inline int64_t fl_room_before_across(const fl_taps *grouped) {
    return fl_row_room(grouped->length + (int64_t)grouped->stride * FL_TAP_GROUP);
}

/* These run the pass on a source that the codec shrinks by `shrink`. fl_render_planes() returns
 * FL_DECLINED, having written nothing, if the codec cannot give this image as planes. */
FL_CHECKED fl_status fl_render_pixels(fl_canvas *canvas, int shrink, const fl_writer *writer,
                                      fl_error *error);
FL_CHECKED fl_status fl_render_planes(fl_canvas *canvas, int shrink, const fl_writer *writer,
                                      fl_error *error);
