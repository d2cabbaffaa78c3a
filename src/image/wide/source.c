/* Gives the wide pass its samples. An array is read where it lies. A file is decoded, and its
 * samples are converted only if the pass cannot read them as they are. No value is ever scaled. */
#include <math.h>

#include "base/clock.h"
#include "image/wide/wide.h"

static fl_samples view_array(const fl_image *array, fl_region region) {
    size_t size = (size_t)fl_dtype_size(array->stored.dtype);
    size_t interleaved = array->channels_last ? (size_t)array->channels : 1;
    size_t row_stride = (size_t)array->width * interleaved * size;
    return (fl_samples){
        .data = array->data + (size_t)region.y * row_stride + (size_t)region.x * interleaved * size,
        .dtype = array->stored.dtype,
        .interleaved = interleaved,
        .row_stride = row_stride,
        .plane_stride = row_stride * (size_t)array->height,
    };
}

/* Takes over the buffer of `pixels`, which has interleaved samples. */
static void adopt(fl_samples *samples, const fl_pixels *pixels, fl_dtype dtype, int channels) {
    fl_buffer_release(samples->buffer);
    *samples = (fl_samples){.buffer = pixels->buffer,
                            .data = pixels->data,
                            .dtype = dtype,
                            .interleaved = (size_t)channels,
                            .row_stride = pixels->stride};
}

/* Sets `format` to that of the samples. Only the codec's RGBA pixels have the colours of palettes
 * and inks, so a file of up to 8 bits is decoded to those unless raw samples are wanted. */
static fl_status decode(fl_canvas *canvas, fl_region region, fl_sample_format *format,
                        fl_samples *out, fl_error *error) {
    const fl_image *image = &canvas->source;
    bool as_rgba = !canvas->is_raw && image->stored.dtype == FL_UINT8;
    *format = as_rgba ? fl_plain_samples(FL_UINT8, FL_PIXEL_BYTES) : image->stored;
    fl_decode_request request = {
        .region = region, .shrink = 1, .budget = canvas->budget, .indexes = canvas->indexes};
    fl_pixels pixels = {0};
    int64_t start = fl_now();
    fl_status status = as_rgba ? image->codec->decode(image, &request, &pixels, error)
                               : fl_image_decode_samples(image, &request, &pixels, error);
    canvas->decode_time += fl_now() - start;
    if (pixels.warning)
        canvas->warning = pixels.warning;
    adopt(out, &pixels, format->dtype, format->channels);
    return status;
}

/* ---- The dtype */

static bool always_fits(fl_dtype from, fl_dtype to) {
    return from == to || from == FL_UINT8 || (from == FL_UINT16 && to == FL_FLOAT32);
}

static fl_status refuse_sample(fl_dtype from, fl_dtype to, double value, fl_error *error) {
    fl_error_set(error, FL_ERROR_DATA, "the image has %s samples, and %s cannot hold %.9g",
                 fl_dtype_name(from), fl_dtype_name(to), value);
    if (to != FL_FLOAT32)
        fl_error_append(error, "; pass dtype=\"%s\" to DecodeImage",
                        from == FL_UINT16 ? "uint16" : "float32");
    return FL_ERROR_DATA;
}

static fl_status convert(const fl_canvas *canvas, fl_region region, fl_samples *samples,
                         fl_error *error) {
    int64_t channels = (int64_t)samples->interleaved, count = region.width * channels;
    fl_pixels made = {0};
    FL_TRY(fl_samples_create(&made, region, region, channels * fl_dtype_size(canvas->dtype),
                             canvas->budget, error));
    fl_status status = FL_OK;
    for (size_t y = 0; status == FL_OK && y < (size_t)region.height; y++) {
        const uint8_t *row = samples->data + y * samples->row_stride;
        int64_t done =
            fl_cast(made.data + y * made.stride, canvas->dtype, row, samples->dtype, count, true);
        if (done < count)
            status = refuse_sample(samples->dtype, canvas->dtype,
                                   fl_number_at(row, samples->dtype, done), error);
    }
    adopt(samples, &made, canvas->dtype, (int)channels);
    return status;
}

/* ---- The channels, for the modes L, RGB and RGBA */

static int count_colours(fl_sample_format format) { return format.model == FL_MODEL_RGB ? 3 : 1; }

static bool begins_with_channels(fl_sample_format format, int channels) {
    return channels == count_colours(format) ||
           (channels == 4 && format.model == FL_MODEL_RGB && format.has_alpha);
}

/* ITU-R 601 luma, with Pillow's weights and its rounding of integers. */
static float luma_of(const float *rgb, fl_dtype stored) {
    double luma = (rgb[0] * 19595.0 + rgb[1] * 38470.0 + rgb[2] * 7471.0) / 65536;
    return (float)(fl_dtype_is_float(stored) ? luma : floor(luma + 0.5));
}

static void arrange_row(float *out, int channels, const float *in, fl_sample_format format,
                        int64_t width) {
    int colours = count_colours(format);
    float opaque = fl_dtype_is_float(format.dtype) ? 1 : UINT16_MAX;
    for (; width > 0; width--, in += format.channels, out += channels) {
        if (channels == 1)
            out[0] = luma_of(in, format.dtype);
        for (int channel = 0; channels > 1 && channel < 3; channel++)
            out[channel] = in[colours == 3 ? channel : 0];
        if (channels == 4)
            out[3] = format.has_alpha ? in[colours] : opaque;
    }
}

/* The result is float32, which holds every value of the other dtypes. */
static fl_status arrange(const fl_canvas *canvas, fl_region region, fl_sample_format format,
                         fl_samples *samples, fl_error *error) {
    int channels = canvas->format.channels;
    int64_t count = region.width * format.channels;
    fl_buffer *row;
    FL_TRY(fl_buffer_create(canvas->budget, count * (int64_t)sizeof(float), &row, error));
    fl_pixels made = {0};
    fl_status status = fl_samples_create(&made, region, region, channels * (int64_t)sizeof(float),
                                         canvas->budget, error);
    for (size_t y = 0; status == FL_OK && y < (size_t)region.height; y++) {
        fl_cast(row->data, FL_FLOAT32, samples->data + y * samples->row_stride, samples->dtype,
                count, false);
        arrange_row((float *)(made.data + y * made.stride), channels, (float *)row->data, format,
                    region.width);
    }
    adopt(samples, &made, FL_FLOAT32, channels);
    fl_buffer_release(row);
    return status;
}

static fl_status check_has_colours(fl_sample_format format, fl_error *error) {
    if (format.model == FL_MODEL_RGB ||
        (format.model == FL_MODEL_GREY && format.channels == 1 + format.has_alpha))
        return FL_OK;
    return FL_FAIL(error, FL_ERROR_DATA,
                   "the image has %d channel%s of %s, and is neither plain grey nor RGB; pass "
                   "mode=\"raw\" to DecodeImage to get its samples",
                   format.channels, format.channels == 1 ? "" : "s", fl_dtype_name(format.dtype));
}

fl_status fl_samples_load(fl_canvas *canvas, fl_region region, fl_samples *out, fl_error *error) {
    if (fl_image_is_array(&canvas->source)) {
        *out = view_array(&canvas->source, region);
        return FL_OK;
    }
    fl_sample_format format;
    FL_TRY(decode(canvas, region, &format, out, error));
    if (!canvas->is_raw)
        FL_TRY(check_has_colours(format, error));
    if (!always_fits(format.dtype, canvas->dtype))
        FL_TRY(convert(canvas, region, out, error));
    if (canvas->is_raw || begins_with_channels(format, canvas->format.channels))
        return FL_OK;
    return arrange(canvas, region, format, out, error);
}
