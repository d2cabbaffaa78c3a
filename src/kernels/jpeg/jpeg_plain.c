#include "kernels/jpeg/huffman_lanes.h"

/* cos(a pi / 16) cos(b pi / 16), for a and b in 4, 1, 2, 3, 4, 3, 2, 1. */
const int16_t fl_dct_scales[FL_BLOCK_SIZE] = {
    16384, 22725, 21407, 19266, 16384, 19266, 21407, 22725, 22725, 31521, 29692, 26722, 22725,
    26722, 29692, 31521, 21407, 29692, 27969, 25172, 21407, 25172, 27969, 29692, 19266, 26722,
    25172, 22654, 19266, 22654, 25172, 26722, 16384, 22725, 21407, 19266, 16384, 19266, 21407,
    22725, 19266, 26722, 25172, 22654, 19266, 22654, 25172, 26722, 21407, 29692, 27969, 25172,
    21407, 25172, 27969, 29692, 22725, 31521, 29692, 26722, 22725, 26722, 29692, 31521};

static size_t copy_plain_bytes_plain(uint8_t *out, const uint8_t *in, size_t size) {
    const uint8_t *found = memchr(in, 0xff, size);
    size = found ? (size_t)(found - in) : size;
    memcpy(out, in, size);
    return size;
}

static uint64_t measure_blocks_plain(const fl_huffman *huffman, fl_lanes *lanes) {
    return measure_blocks(huffman, lanes);
}

static uint64_t decode_blocks_plain(const fl_huffman *huffman, fl_lanes *lanes) {
    return decode_blocks(huffman, lanes);
}

typedef int32_t vector; /* In plain C, a vector is a single number. */

static vector saturate(int32_t value) {
    return value < INT16_MIN ? INT16_MIN : value > INT16_MAX ? INT16_MAX : value;
}

static vector add(vector a, vector b) { return saturate(a + b); }
static vector subtract(vector a, vector b) { return saturate(a - b); }
static vector multiply(vector a, int16_t factor) { return (a * factor + (1 << 14)) >> 15; }
static vector halve(vector a) { return a >> 1; }

#include "kernels/jpeg/transform.h"

static void transform_block(uint8_t *out, size_t stride, const int16_t *block,
                            const fl_quantiser *quantiser, int shrink) {
    vector across[8][8];
    for (size_t y = 0; y < 8; y++) {
        for (size_t x = 0, at = y; x < 8; x++, at += 8)
            across[y][x] = multiply((int16_t)(block[at] * quantiser->steps[at]), fl_dct_scales[at]);
        transform_pass(across[y]);
        average(across[y], shrink);
    }
    for (size_t x = 0, side = 8 / (size_t)shrink; x < side; x++) {
        vector down[8];
        for (size_t y = 0; y < 8; y++)
            down[y] = across[y][x];
        transform_pass(down);
        average(down, shrink);
        for (size_t y = 0; y < side; y++) {
            int32_t level = multiply(down[y], 1 << (15 - FL_DCT_FRACTION)) + 128;
            out[y * stride + x] = (uint8_t)(level < 0 ? 0 : level > 255 ? 255 : level);
        }
    }
}

static void transform_blocks_plain(uint8_t *out, size_t stride, const fl_block_row *blocks,
                                   const fl_quantiser *quantiser, int shrink) {
    for (size_t i = 0; i < blocks->count; i++)
        transform_block(out + i * 8 / (size_t)shrink, stride, fl_block_at(blocks, i), quantiser,
                        shrink);
}

/* Compilers vectorise this well enough for NEON. */
static void upsample_plain(uint8_t *restrict out, const uint8_t *near, const uint8_t *far,
                           size_t count) {
    for (ptrdiff_t i = 0; i < (ptrdiff_t)count; i++) {
        uint16_t own = (uint16_t)(9 * near[i] + 3 * far[i]);
        out[2 * i] = (uint8_t)((uint16_t)(own + 3 * near[i - 1] + far[i - 1] + 8) >> 4);
        out[2 * i + 1] = (uint8_t)((uint16_t)(own + 3 * near[i + 1] + far[i + 1] + 7) >> 4);
    }
}

const fl_jpeg_kernels fl_jpeg_kernels_plain = {
    .copy_plain_bytes = copy_plain_bytes_plain,
    .measure_blocks = measure_blocks_plain,
    .decode_blocks = decode_blocks_plain,
    .transform_blocks = transform_blocks_plain,
    .upsample = upsample_plain,
};
