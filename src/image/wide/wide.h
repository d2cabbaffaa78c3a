/* The fused pass for wide pixels: uint16, float32, or any number of channels.
 *
 * The pass gives what torchvision gives for a tensor. Each channel is resized alone, in float32,
 * and integers are rounded once, after both directions. source.c finds the samples, taps.c weighs
 * them, and render.c runs the pass. */
#pragma once

#include "image/canvas/canvas.h"
#include "kernels/samples/samples.h"

/* Does fl_canvas_render()'s work for a wide canvas, except for the erasures. */
FL_CHECKED fl_status fl_render_wide(fl_canvas *canvas, const fl_pixel_format *format, void *out,
                                    fl_error *error);

/* ---- The rest is private to this folder. */

/* A region of the source, as samples that all fit the canvas's dtype. */
typedef struct fl_samples {
    fl_buffer *buffer;   /* Owns the samples, or is NULL if they lie in the source's own array. */
    const uint8_t *data; /* The first sample of the region's top left pixel. */
    fl_dtype dtype;      /* uint8, uint16 or float32. */
    /* The samples in a pixel, which begin with the canvas's channels. It is 1 if each channel has a
     * plane of its own. */
    size_t interleaved;
    size_t row_stride, plane_stride; /* In bytes. */
} fl_samples;

/* Decodes the region unless the source is an array. The caller zeroes `out` first, and releases
 * out->buffer even after a failure. */
FL_CHECKED fl_status fl_samples_load(fl_canvas *canvas, fl_region region, fl_samples *out,
                                     fl_error *error);

typedef struct fl_wide_taps {
    fl_buffer *buffer;     /* Holds the arrays of `real`. */
    fl_real_taps real;     /* Its starts are counted from `first`. */
    int64_t first, length; /* The range of source pixels that the taps read. */
} fl_wide_taps;

/* Like fl_taps_create(), but with weights that are floats. A tap whose weight is zero is kept, as
 * it is in Pillow and torch, so a NaN reaches the same pixels. The caller releases taps->buffer. */
FL_CHECKED fl_status fl_wide_taps_create(fl_wide_taps *taps, const fl_axis *axis, fl_filter filter,
                                         fl_budget *budget, fl_error *error);
