/* The costliest pixel kernels, for x86-64 CPUs that lack AVX2. They work as those of pixels_avx2.c
 * do. */
#include <emmintrin.h>
#include <string.h>

#include "kernels/kernels.h"

#define INLINE static inline __attribute__((always_inline))

INLINE __m128i load(const void *at) { return _mm_loadu_si128((const __m128i *)at); }
INLINE void store(void *at, __m128i value) { _mm_storeu_si128((__m128i *)at, value); }
INLINE __m128i rounding(void) { return _mm_set1_epi32(1 << (FL_WEIGHT_BITS - 1)); }
INLINE __m128i low_words(__m128i bytes) { return _mm_unpacklo_epi8(bytes, _mm_setzero_si128()); }
INLINE __m128i high_words(__m128i bytes) { return _mm_unpackhi_epi8(bytes, _mm_setzero_si128()); }

INLINE __m128i add_products(__m128i sum, __m128i values, __m128i weights) {
    return _mm_add_epi32(sum, _mm_madd_epi16(values, weights));
}

INLINE __m128i to_levels(const __m128i sums[4]) {
    __m128i words[2];
    for (size_t i = 0; i < 2; i++)
        words[i] = _mm_packs_epi32(_mm_srai_epi32(sums[2 * i], FL_WEIGHT_BITS),
                                   _mm_srai_epi32(sums[2 * i + 1], FL_WEIGHT_BITS));
    return _mm_packus_epi16(words[0], words[1]);
}

INLINE void add_two_rows(__m128i sums[4], __m128i upper, __m128i lower, __m128i weights) {
    __m128i halves[2] = {_mm_unpacklo_epi8(upper, lower), _mm_unpackhi_epi8(upper, lower)};
    for (size_t i = 0; i < 2; i++) {
        sums[2 * i] = add_products(sums[2 * i], low_words(halves[i]), weights);
        sums[2 * i + 1] = add_products(sums[2 * i + 1], high_words(halves[i]), weights);
    }
}

static void resize_down_sse2(uint8_t *out, const uint8_t *in, size_t stride, const int16_t *weights,
                             size_t taps, size_t size) {
    if (size < 16) {
        fl_kernels_plain.resize_down(out, in, stride, weights, taps, size);
        return;
    }
    for (size_t start = 0; start < size; start += 16) {
        size_t x = start + 16 <= size ? start : size - 16;
        __m128i sums[4] = {rounding(), rounding(), rounding(), rounding()};
        for (size_t tap = 0; tap + 1 < taps; tap += 2) {
            int32_t pair;
            memcpy(&pair, weights + tap, sizeof pair);
            add_two_rows(sums, load(in + x + tap * stride), load(in + x + (tap + 1) * stride),
                         _mm_set1_epi32(pair));
        }
        if (taps % 2)
            add_two_rows(sums, load(in + x + (taps - 1) * stride), _mm_setzero_si128(),
                         _mm_set1_epi16(weights[taps - 1]));
        store(out + x, to_levels(sums));
    }
}

/* Adds four taps to the four channels of one pixel. */
INLINE __m128i add_taps(__m128i sum, const uint8_t *in, const int16_t *weights) {
    __m128i pixels = load(in), four = _mm_loadl_epi64((const __m128i *)weights);
    __m128i pairs =
        _mm_unpacklo_epi8(_mm_shuffle_epi32(pixels, 0x08), _mm_shuffle_epi32(pixels, 0x0d));
    sum = add_products(sum, low_words(pairs), _mm_shuffle_epi32(four, 0x00));
    return add_products(sum, high_words(pairs), _mm_shuffle_epi32(four, 0x55));
}

static void resize_across_sse2(uint8_t *out, const uint8_t *in, const int32_t *starts,
                               const int16_t *weights, size_t groups, size_t pixels) {
    for (size_t x = 0; x < pixels; x += 4) {
        __m128i sums[4] = {rounding(), rounding(), rounding(), rounding()};
        for (size_t tap = 0; tap < groups * FL_TAP_GROUP; tap += FL_TAP_GROUP) {
            const int16_t *own = weights + fl_weight_index(x, tap, groups);
            for (size_t i = 0; i < 4; i++)
                sums[i] = add_taps(sums[i], in + ((size_t)starts[x + i] + tap) * FL_PIXEL_BYTES,
                                   own + i * FL_TAP_GROUP);
        }
        store(out + x * FL_PIXEL_BYTES, to_levels(sums));
    }
}

/* Multiplies, and rounds off 15 bits. SSE2 has only the two halves of the product. */
INLINE __m128i product(__m128i values, int16_t factor) {
    __m128i high = _mm_mulhi_epi16(values, _mm_set1_epi16(factor));
    __m128i low = _mm_mullo_epi16(values, _mm_set1_epi16(factor));
    return _mm_add_epi16(_mm_add_epi16(high, high),
                         _mm_avg_epu16(_mm_srli_epi16(low, 14), _mm_setzero_si128()));
}

INLINE void to_colours(__m128i out[3], __m128i y, __m128i cb, __m128i cr,
                       const fl_colour_matrix *matrix) {
    y = _mm_slli_epi16(_mm_sub_epi16(y, _mm_set1_epi16(matrix->black)), 7);
    y = _mm_add_epi16(product(y, matrix->luma), _mm_set1_epi16(32));
    __m128i shifts[3] = {
        product(cr, matrix->red_from_cr),
        _mm_add_epi16(product(cb, matrix->green_from_cb), product(cr, matrix->green_from_cr)),
        product(cb, matrix->blue_from_cb)};
    for (size_t i = 0; i < 3; i++)
        out[i] = _mm_srai_epi16(_mm_adds_epi16(y, shifts[i]), 6);
}

static void convert_colour_sse2(uint8_t *out, size_t stride, const uint8_t *const in[3],
                                const fl_colour_matrix *given, size_t pixels) {
    const uint8_t *rows[3] = {in[0], in[1], in[2]};
    fl_colour_matrix matrix = *given;
    __m128i zero = _mm_setzero_si128(), middle = _mm_set1_epi8(-128);
    size_t x = 0;
    for (; x + 16 <= pixels; x += 16) {
        __m128i y = load(rows[0] + x), cb = load(rows[1] + x) ^ middle,
                cr = load(rows[2] + x) ^ middle, low[3], high[3];
        to_colours(low, low_words(y), _mm_unpacklo_epi8(zero, cb), _mm_unpacklo_epi8(zero, cr),
                   &matrix);
        to_colours(high, high_words(y), _mm_unpackhi_epi8(zero, cb), _mm_unpackhi_epi8(zero, cr),
                   &matrix);
        for (size_t i = 0; i < 3; i++)
            store(out + i * stride + x, _mm_packus_epi16(low[i], high[i]));
    }
    fl_kernels_plain.convert_colour(out + x, stride,
                                    (const uint8_t *[]){rows[0] + x, rows[1] + x, rows[2] + x},
                                    given, pixels - x);
}

static void scale_to_float32_sse2(void *floats, const uint8_t *in, size_t count,
                                  const fl_scaling *scaling) {
    float *out = floats;
    __m128 coarse = _mm_set1_ps(scaling->to_unit_range ? 1.0F / 256 : 1.0F);
    __m128 fine = _mm_set1_ps(scaling->to_unit_range ? 1.0F / (256 * 255) : 0.0F);
    for (; count >= FL_SCALING_PERIOD; count -= FL_SCALING_PERIOD) {
        for (size_t phase = 0; phase < FL_SCALING_PERIOD; phase += 4, in += 4, out += 4) {
            int32_t bytes;
            memcpy(&bytes, in, sizeof bytes);
            __m128 values = _mm_cvtepi32_ps(low_words(low_words(_mm_cvtsi32_si128(bytes))));
            values = _mm_add_ps(_mm_mul_ps(values, coarse), _mm_mul_ps(values, fine));
            values = _mm_sub_ps(values, _mm_loadu_ps(scaling->mean + phase));
            _mm_storeu_ps(out, _mm_div_ps(values, _mm_loadu_ps(scaling->deviation + phase)));
        }
    }
    fl_kernels_plain.scale_to_float32(out, in, count, scaling);
}

void fl_kernels_add_sse2(fl_kernels *kernels) {
    kernels->resize_down = resize_down_sse2;
    kernels->resize_across = resize_across_sse2;
    kernels->convert_colour = convert_colour_sse2;
    kernels->scale_to_float32 = scale_to_float32_sse2;
}
