/* The pass makes FL_BAND_ROWS rows of the result at a time, which it calls a band. It resizes the
 * band vertically and then horizontally, and writes it out one channel at a time. */
#include <string.h>

#include "base/numbers.h"
#include "image/wide/wide.h"
#include "kernels/samples/strided.h"

typedef struct pass {
    const fl_sample_kernels *kernels;
    const fl_canvas *canvas;
    const fl_pixel_format *format;
    fl_wide_taps across, down;
    fl_samples source;
    size_t size; /* The bytes in one sample of the result. */
    /* The result, and the bytes from one of its samples to the next. Rows and pixels are those of
     * the source, so the two steps are swapped for an image that must be transposed. */
    uint8_t *out;
    size_t channel_step, row_step, pixel_step;

    fl_buffer *scratch;           /* Holds the four bands below. */
    size_t source_room, row_room; /* The floats in a row before and after the horizontal resize. */
    float *summed;                /* The band after the vertical resize. */
    float *lanes;                 /* That band, transposed. */
    float *resized_lanes;         /* One channel, after the horizontal resize. */
    float *resized;               /* That channel, transposed back to rows. */
} pass;

static void lay_out_result(pass *pass) {
    size_t width = (size_t)fl_canvas_length(pass->canvas, FL_ACROSS);
    size_t height = (size_t)fl_canvas_length(pass->canvas, FL_DOWN);
    bool channels_last = pass->format->channels_last, transposed = pass->canvas->transposed;
    size_t across = pass->size * (channels_last ? (size_t)pass->format->channels : 1);
    pass->channel_step = pass->size * (channels_last ? 1 : width * height);
    pass->row_step = transposed ? across : across * width;
    pass->pixel_step = transposed ? across * width : across;
}

/* ---- Copying */

/* Returns true if whole rows of the source can be copied to the result as they are. */
static bool only_copies(const pass *pass) {
    const fl_samples *source = &pass->source;
    bool is_same_order =
        source->interleaved == 1 ||
        (pass->channel_step == pass->size && (int)source->interleaved == pass->format->channels);
    return !pass->canvas->resized && fl_axis_is_copied(&pass->canvas->axes[FL_ACROSS]) &&
           !pass->format->is_normalised && source->dtype == pass->format->dtype && is_same_order &&
           pass->pixel_step == source->interleaved * pass->size;
}

static void copy_rows(const pass *pass) {
    const fl_samples *source = &pass->source;
    for (size_t plane = 0; plane < (size_t)pass->format->channels / source->interleaved; plane++)
        for (size_t y = 0; y < pass->down.real.count; y++)
            memcpy(pass->out + plane * pass->channel_step + y * pass->row_step,
                   source->data + plane * source->plane_stride +
                       (size_t)pass->down.real.starts[y] * source->row_stride,
                   pass->across.real.count * pass->pixel_step);
}

/* ---- Writing one row of one channel */

/* Returns the value that stands for white. */
static int32_t range_of(fl_dtype dtype) {
    return dtype == FL_UINT8 ? UINT8_MAX : dtype == FL_UINT16 ? UINT16_MAX : 1;
}

static void finish_values(const pass *pass, int channel, float *row, size_t count) {
    const fl_pixel_format *format = pass->format;
    fl_dtype dtype = pass->canvas->dtype;
    bool is_blended = pass->canvas->filter != FL_FILTER_NEAREST;
    if (is_blended && dtype != FL_FLOAT32)
        pass->kernels->round_samples(row, count, range_of(dtype));
    if (format->is_normalised)
        pass->kernels->standardise(row, count, (float)range_of(dtype),
                                   fl_channel_value(format->mean, channel),
                                   fl_channel_value(format->deviation, channel));
    if (dtype == FL_FLOAT32 && (is_blended || format->is_normalised))
        pass->kernels->unify_nans(row, count);
}

static fl_store_kernel *choose_store(const fl_sample_kernels *kernels, fl_dtype dtype) {
    switch (dtype) {
    case FL_UINT8: return kernels->store_uint8;
    case FL_UINT16: return kernels->store_uint16;
    case FL_FLOAT16: return kernels->store_float16;
    case FL_BFLOAT16: return kernels->store_bfloat16;
    default: return kernels->store_float32;
    }
}

/* Normalised pixels go to a batch, which is far larger than the cache and is not read again soon.
 */
static bool can_bypass_cache(const pass *pass, const uint8_t *out, size_t size) {
    return pass->format->is_normalised && pass->format->dtype == FL_FLOAT32 &&
           (uintptr_t)out % FL_CACHE_LINE == 0 && size % FL_CACHE_LINE == 0;
}

static void write_row(const pass *pass, int channel, size_t y, float *row) {
    size_t count = pass->across.real.count, step = pass->pixel_step;
    uint8_t *out = pass->out + (size_t)channel * pass->channel_step + y * pass->row_step;
    fl_store_kernel *store = choose_store(pass->kernels, pass->format->dtype);
    finish_values(pass, channel, row, count);
    if (step == pass->size) {
        if (can_bypass_cache(pass, out, count * step))
            fl_best_kernels()->copy_past_cache(out, (uint8_t *)row, FL_CACHE_LINE,
                                               count * step / FL_CACHE_LINE);
        else
            store(out, row, count);
        return;
    }
    /* The lanes have been read by now, so they can hold the row until it is scattered. */
    uint8_t *packed = (uint8_t *)pass->resized_lanes;
    store(packed, row, count);
    fl_copy_strided(out, step, packed, pass->size, count, pass->size);
}

/* ---- Resizing */

static fl_status create_bands(pass *pass, fl_error *error) {
    int64_t before =
        fl_round_up(pass->across.length * (int64_t)pass->source.interleaved, FL_BAND_ROWS);
    int64_t after = fl_round_up((int64_t)pass->across.real.count, FL_BAND_ROWS);
    int64_t size = 2 * (before + after) * FL_BAND_ROWS * (int64_t)sizeof(float);
    FL_TRY(fl_buffer_create(pass->canvas->budget, size, &pass->scratch, error));
    pass->source_room = (size_t)before;
    pass->row_room = (size_t)after;
    pass->summed = memset(pass->scratch->data, 0, (size_t)size);
    pass->lanes = pass->summed + before * FL_BAND_ROWS;
    pass->resized_lanes = pass->lanes + before * FL_BAND_ROWS;
    pass->resized = pass->resized_lanes + after * FL_BAND_ROWS;
    return FL_OK;
}

static void resize_down(const pass *pass, int plane, size_t top, size_t rows) {
    const fl_samples *source = &pass->source;
    const fl_real_taps *taps = &pass->down.real;
    fl_sum_kernel *sum = source->dtype == FL_UINT8    ? pass->kernels->sum_uint8
                         : source->dtype == FL_UINT16 ? pass->kernels->sum_uint16
                                                      : pass->kernels->sum_float32;
    const uint8_t *in = source->data + (size_t)plane * source->plane_stride;
    bool is_upside_down = pass->canvas->axes[FL_DOWN].source.mirrored;
    ptrdiff_t stride = (ptrdiff_t)source->row_stride;
    for (size_t y = top; y < top + rows; y++) {
        ptrdiff_t first = taps->starts[y] + (is_upside_down ? taps->lengths[y] - 1 : 0);
        sum(pass->summed + (y - top) * pass->source_room, in + first * stride,
            is_upside_down ? -stride : stride, taps->weights + y * taps->stride,
            (size_t)taps->lengths[y], (size_t)pass->across.length * source->interleaved);
    }
}

static void write_band(const pass *pass, int channel, size_t top, size_t rows, float *band) {
    for (size_t row = 0; row < rows; row++)
        write_row(pass, channel, top + row, band + row * pass->row_room);
}

/* An interleaved source counts as one plane, which has every channel. */
static void render_band(const pass *pass, int plane, size_t top) {
    const fl_sample_kernels *kernels = pass->kernels;
    size_t rows = (size_t)fl_min(FL_BAND_ROWS, (int64_t)(pass->down.real.count - top));
    size_t interleaved = pass->source.interleaved;
    resize_down(pass, plane, top, rows);
    if (interleaved == 1 && fl_axis_is_copied(&pass->canvas->axes[FL_ACROSS])) {
        write_band(pass, plane, top, rows, pass->summed);
        return;
    }
    kernels->transpose(pass->lanes, FL_BAND_ROWS, pass->summed, pass->source_room, FL_BAND_ROWS,
                       pass->source_room);
    ptrdiff_t step = (ptrdiff_t)interleaved * FL_BAND_ROWS;
    if (pass->canvas->axes[FL_ACROSS].source.mirrored)
        step = -step;
    for (int channel = 0; channel < (interleaved == 1 ? 1 : pass->format->channels); channel++) {
        kernels->resize_lanes(pass->resized_lanes, pass->lanes + (size_t)channel * FL_BAND_ROWS,
                              step, &pass->across.real);
        kernels->transpose(pass->resized, pass->row_room, pass->resized_lanes, FL_BAND_ROWS,
                           pass->row_room, FL_BAND_ROWS);
        write_band(pass, plane + channel, top, rows, pass->resized);
    }
}

static fl_status run_pass(pass *pass, fl_canvas *canvas, fl_error *error) {
    FL_TRY(fl_wide_taps_create(&pass->across, &canvas->axes[FL_ACROSS], canvas->filter,
                               canvas->budget, error));
    FL_TRY(fl_wide_taps_create(&pass->down, &canvas->axes[FL_DOWN], canvas->filter, canvas->budget,
                               error));
    fl_region region = {pass->across.first, pass->down.first, pass->across.length,
                        pass->down.length};
    FL_TRY(fl_samples_load(canvas, region, &pass->source, error));
    lay_out_result(pass);
    if (only_copies(pass)) {
        copy_rows(pass);
        return FL_OK;
    }
    FL_TRY(create_bands(pass, error));
    int planes = pass->source.interleaved == 1 ? pass->format->channels : 1;
    for (int plane = 0; plane < planes; plane++)
        for (size_t top = 0; top < pass->down.real.count; top += FL_BAND_ROWS)
            render_band(pass, plane, top);
    return FL_OK;
}

fl_status fl_render_wide(fl_canvas *canvas, const fl_pixel_format *format, void *out,
                         fl_error *error) {
    pass pass = {.kernels = fl_sample_kernels_for(fl_best_tiers()),
                 .canvas = canvas,
                 .format = format,
                 .size = (size_t)fl_dtype_size(format->dtype),
                 .out = out};
    fl_status status = run_pass(&pass, canvas, error);
    fl_best_kernels()->finish_stores();
    fl_buffer_release(pass.across.buffer);
    fl_buffer_release(pass.down.buffer);
    fl_buffer_release(pass.source.buffer);
    fl_buffer_release(pass.scratch);
    return status;
}
