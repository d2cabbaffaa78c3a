#include "image/codecs/colouring.h"

#include <math.h>
#include <string.h>

#include "base/numbers.h"
#include "image/codecs/depth.h"

/* The largest image that is decoded whole just to confirm a warning. */
enum { MOST_PIXELS_TO_CONFIRM = 1 << 22 };

/* ---- The warning about 16 bits */

static const char *judge_depth(const fl_colouring *colouring, const fl_pixels *samples,
                               fl_region region) {
    fl_sample_census census = {0};
    int colours = colouring->kind == FL_SHOW_RGB || colouring->kind == FL_SHOW_CMYK ? 3 : 1;
    for (size_t y = 0; y < (size_t)region.height && !fl_census_is_sound(&census); y++) {
        const uint16_t *row = (const uint16_t *)(samples->data + y * samples->stride);
        for (int64_t x = 0; x < region.width; x++)
            for (int channel = 0; channel < colours; channel++)
                fl_census_count(&census, row[x * colouring->channels + channel]);
    }
    return fl_census_warning(&census);
}

/* A dark or flat crop may come from a sound image, so the whole image has the last word. */
static fl_status warn_of_depth(const fl_image *image, const fl_decode_request *request,
                               const fl_colouring *colouring, const fl_pixels *samples,
                               const char **warning, fl_error *error) {
    *warning = judge_depth(colouring, samples, request->region);
    int64_t area = image->width * image->height;
    if (!*warning || request->region.width * request->region.height == area ||
        area > MOST_PIXELS_TO_CONFIRM || image->stored.channels != colouring->channels)
        return FL_OK;
    fl_decode_request all = *request;
    all.region = (fl_region){0, 0, image->width, image->height};
    fl_pixels whole = {0};
    fl_status status = fl_image_decode_samples(image, &all, &whole, error);
    if (status == FL_OK)
        *warning = judge_depth(colouring, &whole, all.region);
    fl_buffer_release(whole.buffer);
    return status;
}

/* ---- From samples to levels, in place */

static uint8_t level_of(unsigned sample, unsigned white) {
    return sample >= white ? UINT8_MAX : (uint8_t)lrint((double)sample / white * UINT8_MAX);
}

static void narrow_row(uint8_t *row, int64_t count, unsigned white) {
    const uint16_t *samples = (const uint16_t *)row;
    for (int64_t i = 0; i < count; i++)
        row[i] = white == UINT16_MAX ? (uint8_t)(samples[i] >> 8) : level_of(samples[i], white);
}

static void make_levels(const fl_colouring *colouring, const fl_pixels *samples, fl_region region) {
    if (colouring->white == UINT8_MAX)
        return;
    uint8_t levels[256];
    for (unsigned sample = 0; sample < FL_COUNT(levels); sample++)
        levels[sample] = level_of(sample, colouring->white);
    int64_t count = region.width * colouring->channels;
    for (size_t y = 0; y < (size_t)region.height; y++) {
        uint8_t *row = samples->data + y * samples->stride;
        if (colouring->dtype == FL_UINT16)
            narrow_row(row, count, colouring->white);
        else
            for (int64_t i = 0; i < count; i++)
                row[i] = levels[row[i]];
    }
}

/* ---- From levels to pixels */

static uint32_t opaque(uint32_t red, uint32_t green, uint32_t blue) {
    return red | green << 8 | blue << 16 | UINT32_C(255) << 24;
}

static uint32_t under_inks(uint32_t ink, uint32_t black) {
    return ((255 - ink) * (255 - black) + 127) / 255;
}

static void colour_row(const fl_colouring *colouring, const uint8_t *in, uint32_t *restrict out,
                       int64_t width) {
    int step = colouring->channels;
    uint32_t inversion = colouring->kind == FL_SHOW_INVERTED_GREY ? 255 : 0;
    switch (colouring->kind) {
    case FL_SHOW_GREY:
    case FL_SHOW_INVERTED_GREY:
        for (int64_t x = 0; x < width; x++, in += step)
            out[x] = opaque(*in ^ inversion, *in ^ inversion, *in ^ inversion);
        return;
    case FL_SHOW_RGB:
        for (int64_t x = 0; x < width; x++, in += step)
            out[x] = opaque(in[0], in[1], in[2]);
        return;
    case FL_SHOW_CMYK:
        for (int64_t x = 0; x < width; x++, in += step)
            out[x] = opaque(under_inks(in[0], in[3]), under_inks(in[1], in[3]),
                            under_inks(in[2], in[3]));
        return;
    case FL_SHOW_PALETTE:
        for (int64_t x = 0; x < width; x++, in += step)
            memcpy(&out[x], colouring->palette[*in], FL_PIXEL_BYTES);
        return;
    }
}

static void add_alpha(const fl_colouring *colouring, const uint8_t *in, uint8_t *out,
                      int64_t width) {
    for (int64_t x = 0; x < width; x++, in += colouring->channels, out += FL_PIXEL_BYTES) {
        uint8_t alpha = out[3] = in[colouring->alpha];
        for (int channel = 0; channel < 3 && colouring->is_premultiplied && alpha < 255; channel++)
            out[channel] = alpha ? (uint8_t)fl_min(out[channel] * 255 / alpha, 255) : 0;
    }
}

fl_status fl_colour_samples(const fl_image *image, const fl_decode_request *request,
                            const fl_colouring *colouring, const fl_pixels *samples, fl_pixels *out,
                            fl_error *error) {
    fl_region region = request->region;
    out->warning = samples->warning;
    if (!out->warning && colouring->white == UINT16_MAX)
        FL_TRY(warn_of_depth(image, request, colouring, samples, &out->warning, error));
    FL_TRY(fl_pixels_create(out, region, region, request->budget, error));
    make_levels(colouring, samples, region);
    for (size_t y = 0; y < (size_t)region.height; y++) {
        const uint8_t *levels = samples->data + y * samples->stride;
        uint8_t *pixels = out->data + y * out->stride;
        colour_row(colouring, levels, (uint32_t *)pixels, region.width);
        if (colouring->alpha > 0)
            add_alpha(colouring, levels, pixels, region.width);
    }
    return FL_OK;
}

fl_status fl_decode_and_colour(const fl_image *image, const fl_decode_request *request,
                               const fl_colouring *colouring, fl_pixels *out, fl_error *error) {
    fl_pixels samples = {0};
    fl_status status = fl_image_decode_samples(image, request, &samples, error);
    if (status == FL_OK)
        status = fl_colour_samples(image, request, colouring, &samples, out, error);
    fl_buffer_release(samples.buffer);
    return status;
}
