#include "kernels/half.h"
#include "kernels/kernels.h"

static uint8_t clip(int32_t level) { return (uint8_t)(level < 0 ? 0 : level > 255 ? 255 : level); }

static uint8_t to_level(int32_t sum) {
    return clip((sum + (1 << (FL_WEIGHT_BITS - 1))) >> FL_WEIGHT_BITS);
}

static void resize_down_plain(uint8_t *out, const uint8_t *in, size_t stride,
                              const int16_t *weights, size_t taps, size_t size) {
    /* The row is summed in pieces, with the loop over taps outermost, so that compilers vectorise
     * it. */
    enum { PIECE = 256 };
    for (size_t start = 0; start < size; start += PIECE) {
        size_t count = size - start < PIECE ? size - start : PIECE;
        int32_t sums[PIECE] = {0};
        for (size_t tap = 0; tap < taps; tap++)
            for (size_t i = 0; i < count; i++)
                sums[i] += in[tap * stride + start + i] * weights[tap];
        for (size_t i = 0; i < count; i++)
            out[start + i] = to_level(sums[i]);
    }
}

static void resize_across_plain(uint8_t *out, const uint8_t *in, const int32_t *starts,
                                const int16_t *weights, size_t groups, size_t pixels) {
    for (size_t x = 0; x < pixels; x++) {
        const uint8_t *first = in + (size_t)starts[x] * FL_PIXEL_BYTES;
        int32_t sums[FL_PIXEL_BYTES] = {0};
        for (size_t tap = 0; tap < groups * FL_TAP_GROUP; tap++) {
            int32_t weight = weights[fl_weight_index(x, tap, groups)];
            for (size_t channel = 0; channel < FL_PIXEL_BYTES; channel++)
                sums[channel] += first[tap * FL_PIXEL_BYTES + channel] * weight;
        }
        for (size_t channel = 0; channel < FL_PIXEL_BYTES; channel++)
            out[x * FL_PIXEL_BYTES + channel] = to_level(sums[channel]);
    }
}

static void sample_squares_plain(uint8_t *out, const uint8_t *in, size_t stride, fl_fixed_ray ray,
                                 const fl_phase_table *table, size_t pixels) {
    for (size_t x = 0; x < pixels; x++) {
        fl_square square = fl_next_square(&ray, in, stride, table);
        for (size_t channel = 0; channel < FL_PIXEL_BYTES; channel++) {
            int32_t total = 0;
            for (size_t y = 0; y < FL_TAP_GROUP; y++) {
                const uint8_t *row = square.corner + y * stride + channel;
                int32_t sum = 0;
                for (size_t tap = 0; tap < FL_TAP_GROUP; tap++)
                    sum += row[tap * FL_PIXEL_BYTES] * square.across[tap];
                total += (sum >> FL_SQUARE_ROW_SHIFT) * square.down[y];
            }
            out[x * FL_PIXEL_BYTES + channel] = clip(total >> FL_SQUARE_SHIFT);
        }
    }
}

static void stretch_across_plain(uint8_t *out, const uint8_t *in, const fl_stretch_block *blocks,
                                 size_t block_count) {
    for (const fl_stretch_block *block = blocks; block < blocks + block_count; block++) {
        for (size_t x = 0; x < FL_STRETCH_BLOCK; x++) {
            const uint8_t *window = in + block->windows[x / FL_STRETCH_GROUP];
            int32_t first = window[block->pairs[x][0]], second = window[block->pairs[x][1]];
            *out++ = to_level((first << FL_WEIGHT_BITS) + (second - first) * block->weights[x]);
        }
    }
}

static void split_channels_plain(uint8_t *out, size_t stride, const uint8_t *in, size_t channels,
                                 size_t pixels) {
    for (size_t channel = 0; channel < channels; channel++)
        for (size_t x = 0; x < pixels; x++)
            out[channel * stride + x] = in[x * FL_PIXEL_BYTES + channel];
}

static void pack_channels_plain(uint8_t *out, const uint8_t *in, size_t channels, size_t pixels) {
    if (channels == FL_PIXEL_BYTES) {
        memcpy(out, in, pixels * FL_PIXEL_BYTES);
        return;
    }
    for (size_t channel = 0; channel < channels; channel++)
        for (size_t x = 0; x < pixels; x++)
            out[x * channels + channel] = in[x * FL_PIXEL_BYTES + channel];
}

static void merge_channels_plain(uint8_t *restrict out, const uint8_t *const in[4], size_t pixels) {
    for (size_t x = 0; x < pixels; x++)
        for (size_t channel = 0; channel < FL_PIXEL_BYTES; channel++)
            out[x * FL_PIXEL_BYTES + channel] = in[channel][x];
}

/* Multiplies and rounds as the vector instructions do. The result has 6 fractional bits. */
static int32_t product(int32_t value, int16_t factor) { return (value * factor + (1 << 14)) >> 15; }

static uint8_t to_colour(int32_t sum) {
    return (uint8_t)(sum < 0 ? 0 : sum > 255 << 6 ? 255 : sum >> 6);
}

static void convert_colour_plain(uint8_t *out, size_t stride, const uint8_t *const in[3],
                                 const fl_colour_matrix *matrix, size_t pixels) {
    for (size_t x = 0; x < pixels; x++) {
        int32_t luma = product((in[0][x] - matrix->black) * 128, matrix->luma) + 32;
        int32_t cb = (in[1][x] - 128) * 256, cr = (in[2][x] - 128) * 256;
        out[x] = to_colour(luma + product(cr, matrix->red_from_cr));
        out[stride + x] = to_colour(luma + product(cb, matrix->green_from_cb) +
                                    product(cr, matrix->green_from_cr));
        out[2 * stride + x] = to_colour(luma + product(cb, matrix->blue_from_cb));
    }
}

static float scaled(const uint8_t *in, size_t i, const fl_scaling *scaling) {
    float value = (float)in[i] / (scaling->to_unit_range ? 255.0F : 1.0F);
    size_t phase = i % FL_SCALING_PERIOD;
    return (value - scaling->mean[phase]) / scaling->deviation[phase];
}

static void scale_to_float32_plain(void *out, const uint8_t *in, size_t count,
                                   const fl_scaling *scaling) {
    for (size_t i = 0; i < count; i++)
        ((float *)out)[i] = scaled(in, i, scaling);
}

static void scale_to_float16_plain(void *out, const uint8_t *in, size_t count,
                                   const fl_scaling *scaling) {
    for (size_t i = 0; i < count; i++)
        ((uint16_t *)out)[i] = fl_float16_from_float(scaled(in, i, scaling));
}

static void scale_to_bfloat16_plain(void *out, const uint8_t *in, size_t count,
                                    const fl_scaling *scaling) {
    for (size_t i = 0; i < count; i++)
        ((uint16_t *)out)[i] = fl_bfloat16_from_float(scaled(in, i, scaling));
}

static void copy_past_cache_plain(uint8_t *out, const uint8_t *in, size_t step, size_t lines) {
    for (size_t i = 0; i < lines; i++)
        memcpy(out + i * FL_CACHE_LINE, in + i * step, FL_CACHE_LINE);
}

static void finish_stores_plain(void) {}

const fl_kernels fl_kernels_plain = {
    .resize_down = resize_down_plain,
    .resize_across = resize_across_plain,
    .stretch_across = stretch_across_plain,
    .sample_squares = sample_squares_plain,
    .split_channels = split_channels_plain,
    .pack_channels = pack_channels_plain,
    .merge_channels = merge_channels_plain,
    .convert_colour = convert_colour_plain,
    .scale_to_float32 = scale_to_float32_plain,
    .scale_to_float16 = scale_to_float16_plain,
    .scale_to_bfloat16 = scale_to_bfloat16_plain,
    .copy_past_cache = copy_past_cache_plain,
    .finish_stores = finish_stores_plain,
};
