/* The pixel kernels that gain from AVX-512. They work as those of pixels_avx2.c do, except that the
 * last vector of a row is masked. */
#include <immintrin.h>
#include <string.h>

#include "kernels/kernels.h"

#define INLINE static inline __attribute__((always_inline))

INLINE __mmask64 first_bytes(size_t count) {
    return count < 64 ? (UINT64_C(1) << count) - 1 : UINT64_MAX;
}
INLINE __m512i rounding(void) { return _mm512_set1_epi32(1 << (FL_WEIGHT_BITS - 1)); }

INLINE __m512i add_products(__m512i sum, __m512i values, __m512i weights) {
    return _mm512_add_epi32(sum, _mm512_madd_epi16(values, weights));
}

INLINE __m512i to_words(__m512i first, __m512i second) {
    return _mm512_packs_epi32(_mm512_srai_epi32(first, FL_WEIGHT_BITS),
                              _mm512_srai_epi32(second, FL_WEIGHT_BITS));
}

INLINE void add_two_rows(__m512i sums[4], __m512i upper, __m512i lower, __m512i weights) {
    __m512i zero = _mm512_setzero_si512();
    __m512i halves[2] = {_mm512_unpacklo_epi8(upper, lower), _mm512_unpackhi_epi8(upper, lower)};
    for (size_t i = 0; i < 2; i++) {
        sums[2 * i] = add_products(sums[2 * i], _mm512_unpacklo_epi8(halves[i], zero), weights);
        sums[2 * i + 1] =
            add_products(sums[2 * i + 1], _mm512_unpackhi_epi8(halves[i], zero), weights);
    }
}

INLINE void sum_vector(uint8_t *restrict out, const uint8_t *in, size_t stride,
                       const int16_t *restrict weights, size_t taps, __mmask64 wanted) {
    __m512i sums[4] = {rounding(), rounding(), rounding(), rounding()};
    for (size_t tap = 0; tap + 1 < taps; tap += 2) {
        int32_t pair;
        memcpy(&pair, weights + tap, sizeof pair);
        add_two_rows(sums, _mm512_maskz_loadu_epi8(wanted, in + tap * stride),
                     _mm512_maskz_loadu_epi8(wanted, in + (tap + 1) * stride),
                     _mm512_set1_epi32(pair));
    }
    if (taps % 2)
        add_two_rows(sums, _mm512_maskz_loadu_epi8(wanted, in + (taps - 1) * stride),
                     _mm512_setzero_si512(), _mm512_set1_epi16(weights[taps - 1]));
    _mm512_mask_storeu_epi8(
        out, wanted, _mm512_packus_epi16(to_words(sums[0], sums[1]), to_words(sums[2], sums[3])));
}

INLINE void sum_rows(uint8_t *restrict out, const uint8_t *in, size_t stride,
                     const int16_t *restrict weights, size_t taps, size_t size) {
    size_t x = 0;
    for (; x + 64 < size; x += 64)
        sum_vector(out + x, in + x, stride, weights, taps, UINT64_MAX);
    sum_vector(out + x, in + x, stride, weights, taps, first_bytes(size - x));
}

static void resize_down_avx512(uint8_t *out, const uint8_t *in, size_t stride,
                               const int16_t *weights, size_t taps, size_t size) {
    if (taps == 2)
        sum_rows(out, in, stride, weights, 2, size);
    else if (taps == 3)
        sum_rows(out, in, stride, weights, 3, size);
    else if (taps == 4)
        sum_rows(out, in, stride, weights, 4, size);
    else
        sum_rows(out, in, stride, weights, taps, size);
}

INLINE __m128i load_taps(const uint8_t *in, int32_t start) {
    return _mm_loadu_si128((const __m128i *)(in + (size_t)start * FL_PIXEL_BYTES));
}

/* Adds four taps to every other pixel of a block, with one pixel in each 128-bit lane. */
INLINE __m512i add_taps(__m512i sum, const uint8_t *in, const int32_t *starts,
                        __m512i first_weights, __m512i last_weights) {
    __m512i first_two = _mm512_broadcast_i32x4(
        _mm_setr_epi8(0, -1, 4, -1, 1, -1, 5, -1, 2, -1, 6, -1, 3, -1, 7, -1));
    __m512i last_two = _mm512_broadcast_i32x4(
        _mm_setr_epi8(8, -1, 12, -1, 9, -1, 13, -1, 10, -1, 14, -1, 11, -1, 15, -1));
    __m512i taps = _mm512_castsi128_si512(load_taps(in, starts[0]));
    taps = _mm512_inserti32x4(taps, load_taps(in, starts[2]), 1);
    taps = _mm512_inserti32x4(taps, load_taps(in, starts[4]), 2);
    taps = _mm512_inserti32x4(taps, load_taps(in, starts[6]), 3);
    sum = add_products(sum, _mm512_shuffle_epi8(taps, first_two), first_weights);
    return add_products(sum, _mm512_shuffle_epi8(taps, last_two), last_weights);
}

INLINE void sum_pixels(uint8_t *out, const uint8_t *in, const int32_t *starts,
                       const int16_t *weights, size_t groups, size_t pixels) {
    __m512i low_halves = _mm512_setr_epi64(0, 2, 4, 6, 0, 0, 0, 0);
    for (size_t x = 0; x < pixels; x += FL_PIXEL_BLOCK) {
        __m512i even = rounding(), odd = rounding();
        for (size_t group = 0; group < groups; group++, weights += 32) {
            const uint8_t *shifted = in + group * FL_TAP_GROUP * FL_PIXEL_BYTES;
            __m512i all = _mm512_loadu_si512(weights);
            even = add_taps(even, shifted, starts + x, _mm512_shuffle_epi32(all, _MM_PERM_AAAA),
                            _mm512_shuffle_epi32(all, _MM_PERM_BBBB));
            odd = add_taps(odd, shifted, starts + x + 1, _mm512_shuffle_epi32(all, _MM_PERM_CCCC),
                           _mm512_shuffle_epi32(all, _MM_PERM_DDDD));
        }
        __m512i words = to_words(even, odd);
        __m512i levels = _mm512_permutexvar_epi64(low_halves, _mm512_packus_epi16(words, words));
        _mm256_storeu_si256((__m256i *)(out + x * FL_PIXEL_BYTES), _mm512_castsi512_si256(levels));
    }
}

static void resize_across_avx512(uint8_t *out, const uint8_t *in, const int32_t *starts,
                                 const int16_t *weights, size_t groups, size_t pixels) {
    if (groups == 1)
        sum_pixels(out, in, starts, weights, 1, pixels);
    else
        sum_pixels(out, in, starts, weights, groups, pixels);
}

INLINE __m512i product(__m512i values, int16_t factor) {
    return _mm512_mulhrs_epi16(values, _mm512_set1_epi16(factor));
}

INLINE void to_colours(__m512i out[3], __m512i y, __m512i cb, __m512i cr,
                       const fl_colour_matrix *matrix) {
    y = _mm512_slli_epi16(_mm512_sub_epi16(y, _mm512_set1_epi16(matrix->black)), 7);
    y = _mm512_add_epi16(product(y, matrix->luma), _mm512_set1_epi16(32));
    __m512i shifts[3] = {
        product(cr, matrix->red_from_cr),
        _mm512_add_epi16(product(cb, matrix->green_from_cb), product(cr, matrix->green_from_cr)),
        product(cb, matrix->blue_from_cb)};
    for (size_t i = 0; i < 3; i++)
        out[i] = _mm512_srai_epi16(_mm512_adds_epi16(y, shifts[i]), 6);
}

static void convert_colour_avx512(uint8_t *out, size_t stride, const uint8_t *const in[3],
                                  const fl_colour_matrix *given, size_t pixels) {
    const uint8_t *rows[3] = {in[0], in[1], in[2]};
    fl_colour_matrix matrix = *given;
    __m512i zero = _mm512_setzero_si512(), middle = _mm512_set1_epi8(-128);
    for (size_t x = 0; x < pixels; x += 64) {
        __mmask64 wanted = first_bytes(pixels - x);
        __m512i y = _mm512_maskz_loadu_epi8(wanted, rows[0] + x), low[3], high[3];
        __m512i cb = _mm512_maskz_loadu_epi8(wanted, rows[1] + x) ^ middle;
        __m512i cr = _mm512_maskz_loadu_epi8(wanted, rows[2] + x) ^ middle;
        to_colours(low, _mm512_unpacklo_epi8(y, zero), _mm512_unpacklo_epi8(zero, cb),
                   _mm512_unpacklo_epi8(zero, cr), &matrix);
        to_colours(high, _mm512_unpackhi_epi8(y, zero), _mm512_unpackhi_epi8(zero, cb),
                   _mm512_unpackhi_epi8(zero, cr), &matrix);
        for (size_t i = 0; i < 3; i++)
            _mm512_mask_storeu_epi8(out + i * stride + x, wanted,
                                    _mm512_packus_epi16(low[i], high[i]));
    }
}

enum { LANES = 16, VECTORS_IN_TWO_PERIODS = 2 * FL_SCALING_PERIOD / LANES };

static __m512 load_around(const float *period, size_t start) {
    __m256 low = _mm256_loadu_ps(period + start % FL_SCALING_PERIOD);
    __m256 high = _mm256_loadu_ps(period + (start + LANES / 2) % FL_SCALING_PERIOD);
    return _mm512_insertf32x8(_mm512_castps256_ps512(low), high, 1);
}

/* The arithmetic is explained in pixels_avx2.c. */
static void scale_to_float32_avx512(void *floats, const uint8_t *in, size_t count,
                                    const fl_scaling *scaling) {
    float *out = floats;
    bool past_cache = (uintptr_t)out % 64 == 0 && count % LANES == 0;
    __m512 coarse = _mm512_set1_ps(scaling->to_unit_range ? 1.0F / 256 : 1.0F);
    __m512 fine = _mm512_set1_ps(scaling->to_unit_range ? 1.0F / (256 * 255) : 0.0F);
    __m512 means[VECTORS_IN_TWO_PERIODS], deviations[VECTORS_IN_TWO_PERIODS];
    for (size_t i = 0; i < VECTORS_IN_TWO_PERIODS; i++) {
        means[i] = load_around(scaling->mean, i * LANES);
        deviations[i] = load_around(scaling->deviation, i * LANES);
    }
    for (size_t i = 0, phase = 0; i < count; i += LANES) {
        __mmask16 wanted = (__mmask16)(count - i < LANES ? (1U << (count - i)) - 1 : 0xffff);
        __m128i bytes = _mm_maskz_loadu_epi8(wanted, in + i);
        __m512 values = _mm512_cvtepi32_ps(_mm512_cvtepu8_epi32(bytes));
        values = _mm512_add_ps(_mm512_mul_ps(values, coarse), _mm512_mul_ps(values, fine));
        values = _mm512_div_ps(_mm512_sub_ps(values, means[phase]), deviations[phase]);
        if (past_cache)
            _mm512_stream_ps(out + i, values);
        else
            _mm512_mask_storeu_ps(out + i, wanted, values);
        phase = phase + 1 == VECTORS_IN_TWO_PERIODS ? 0 : phase + 1;
    }
}

void fl_kernels_add_avx512(fl_kernels *kernels) {
    kernels->resize_down = resize_down_avx512;
    kernels->resize_across = resize_across_avx512;
    kernels->convert_colour = convert_colour_avx512;
    kernels->scale_to_float32 = scale_to_float32_avx512;
}
