/* No kernel reads or writes past its arguments: a row's last vector overlaps the one before it, and
 * a row shorter than a vector goes to the plain kernel. */
#include <immintrin.h>
#include <string.h>

#include "kernels/kernels.h"

#define INLINE static inline __attribute__((always_inline))

INLINE __m256i load(const void *at) { return _mm256_loadu_si256((const __m256i *)at); }
INLINE __m128i load_half(const void *at) { return _mm_loadu_si128((const __m128i *)at); }
INLINE void store(void *at, __m256i value) { _mm256_storeu_si256((__m256i *)at, value); }
INLINE __m256i rounding(void) { return _mm256_set1_epi32(1 << (FL_WEIGHT_BITS - 1)); }

INLINE size_t next_start(size_t start, size_t step, size_t count) {
    return start + step <= count ? start : count - step;
}

INLINE __m256i add_products(__m256i sum, __m256i values, __m256i weights) {
    return _mm256_add_epi32(sum, _mm256_madd_epi16(values, weights));
}

INLINE __m256i to_levels(const __m256i sums[4]) {
    __m256i low = _mm256_packs_epi32(_mm256_srai_epi32(sums[0], FL_WEIGHT_BITS),
                                     _mm256_srai_epi32(sums[1], FL_WEIGHT_BITS));
    __m256i high = _mm256_packs_epi32(_mm256_srai_epi32(sums[2], FL_WEIGHT_BITS),
                                      _mm256_srai_epi32(sums[3], FL_WEIGHT_BITS));
    return _mm256_packus_epi16(low, high);
}

INLINE void add_two_rows(__m256i sums[4], __m256i upper, __m256i lower, __m256i weights) {
    __m256i zero = _mm256_setzero_si256();
    __m256i left = _mm256_unpacklo_epi8(upper, lower);
    __m256i right = _mm256_unpackhi_epi8(upper, lower);
    sums[0] = add_products(sums[0], _mm256_unpacklo_epi8(left, zero), weights);
    sums[1] = add_products(sums[1], _mm256_unpackhi_epi8(left, zero), weights);
    sums[2] = add_products(sums[2], _mm256_unpacklo_epi8(right, zero), weights);
    sums[3] = add_products(sums[3], _mm256_unpackhi_epi8(right, zero), weights);
}

INLINE void sum_rows(uint8_t *restrict out, const uint8_t *in, size_t stride,
                     const int16_t *restrict weights, size_t taps, size_t size) {
    for (size_t start = 0; start < size; start += 32) {
        size_t x = next_start(start, 32, size);
        __m256i sums[4] = {rounding(), rounding(), rounding(), rounding()};
        const uint8_t *row = in + x;
        for (size_t tap = 0; tap + 1 < taps; tap += 2) {
            int32_t pair;
            memcpy(&pair, weights + tap, sizeof pair);
            add_two_rows(sums, load(row + tap * stride), load(row + (tap + 1) * stride),
                         _mm256_set1_epi32(pair));
        }
        if (taps % 2)
            add_two_rows(sums, load(row + (taps - 1) * stride), _mm256_setzero_si256(),
                         _mm256_set1_epi16(weights[taps - 1]));
        store(out + x, to_levels(sums));
    }
}

static void resize_down_avx2(uint8_t *out, const uint8_t *in, size_t stride, const int16_t *weights,
                             size_t taps, size_t size) {
    /* The usual counts get loops of their own, with the weights in registers. */
    if (size < 32)
        fl_kernels_plain.resize_down(out, in, stride, weights, taps, size);
    else if (taps == 2)
        sum_rows(out, in, stride, weights, 2, size);
    else if (taps == 3)
        sum_rows(out, in, stride, weights, 3, size);
    else if (taps == 4)
        sum_rows(out, in, stride, weights, 4, size);
    else
        sum_rows(out, in, stride, weights, taps, size);
}

/* Adds four taps to each of two output pixels. Each 128-bit lane holds one pixel. */
INLINE __m256i add_taps(__m256i sum, const uint8_t *low, const uint8_t *high, __m256i first_weights,
                        __m256i last_weights) {
    __m256i first_two = _mm256_broadcastsi128_si256(
        _mm_setr_epi8(0, -1, 4, -1, 1, -1, 5, -1, 2, -1, 6, -1, 3, -1, 7, -1));
    __m256i last_two = _mm256_broadcastsi128_si256(
        _mm_setr_epi8(8, -1, 12, -1, 9, -1, 13, -1, 10, -1, 14, -1, 11, -1, 15, -1));
    __m256i taps = _mm256_set_m128i(load_half(high), load_half(low));
    sum = add_products(sum, _mm256_shuffle_epi8(taps, first_two), first_weights);
    return add_products(sum, _mm256_shuffle_epi8(taps, last_two), last_weights);
}

/* sums[0] gets pixels 0 and 2, and sums[1] gets pixels 1 and 3, to match the order of the
 * weights. */
INLINE void add_four_pixels(__m256i sums[2], const uint8_t *in, const int32_t *starts,
                            const int16_t *weights) {
    const uint8_t *at[4];
    for (int i = 0; i < 4; i++)
        at[i] = in + (size_t)starts[i] * FL_PIXEL_BYTES;
    __m256i all = load(weights);
    sums[0] = add_taps(sums[0], at[0], at[2], _mm256_shuffle_epi32(all, 0x00),
                       _mm256_shuffle_epi32(all, 0x55));
    sums[1] = add_taps(sums[1], at[1], at[3], _mm256_shuffle_epi32(all, 0xaa),
                       _mm256_shuffle_epi32(all, 0xff));
}

INLINE void sum_pixels(uint8_t *out, const uint8_t *in, const int32_t *starts,
                       const int16_t *weights, size_t groups, size_t pixels) {
    for (size_t x = 0; x < pixels; x += FL_PIXEL_BLOCK) {
        __m256i sums[4] = {rounding(), rounding(), rounding(), rounding()};
        for (size_t group = 0; group < groups; group++, weights += 32) {
            const uint8_t *shifted = in + group * FL_TAP_GROUP * FL_PIXEL_BYTES;
            add_four_pixels(sums, shifted, starts + x, weights);
            add_four_pixels(sums + 2, shifted, starts + x + 4, weights + 16);
        }
        store(out + x * FL_PIXEL_BYTES, _mm256_permute4x64_epi64(to_levels(sums), 0xd8));
    }
}

static void resize_across_avx2(uint8_t *out, const uint8_t *in, const int32_t *starts,
                               const int16_t *weights, size_t groups, size_t pixels) {
    if (groups == 1)
        sum_pixels(out, in, starts, weights, 1, pixels);
    else
        sum_pixels(out, in, starts, weights, groups, pixels);
}

/* Puts one pixel's four weights in each 128-bit lane. */
INLINE __m256i load_weights(const int16_t *low, const int16_t *high) {
    return _mm256_blend_epi32(_mm256_broadcastq_epi64(_mm_loadl_epi64((const __m128i *)low)),
                              _mm256_broadcastq_epi64(_mm_loadl_epi64((const __m128i *)high)),
                              0xf0);
}

/* Returns the levels of the ray's next two pixels, one pixel in each 128-bit lane. */
INLINE __m256i sample_two(fl_fixed_ray *ray, const uint8_t *in, size_t stride,
                          const fl_phase_table *table) {
    fl_square low = fl_next_square(ray, in, stride, table);
    fl_square high = fl_next_square(ray, in, stride, table);
    __m256i across = load_weights(low.across, high.across),
            down = load_weights(low.down, high.down);
    __m256i rows[FL_TAP_GROUP], pairs[2];
    for (size_t y = 0; y < FL_TAP_GROUP; y++)
        rows[y] =
            add_taps(_mm256_setzero_si256(), low.corner + y * stride, high.corner + y * stride,
                     _mm256_shuffle_epi32(across, 0x00), _mm256_shuffle_epi32(across, 0x55));
    for (size_t i = 0; i < 2; i++)
        pairs[i] =
            _mm256_blend_epi16(_mm256_srai_epi32(rows[2 * i], FL_SQUARE_ROW_SHIFT),
                               _mm256_slli_epi32(rows[2 * i + 1], 16 - FL_SQUARE_ROW_SHIFT), 0xaa);
    __m256i upper = _mm256_madd_epi16(pairs[0], _mm256_shuffle_epi32(down, 0x00));
    return _mm256_srai_epi32(add_products(upper, pairs[1], _mm256_shuffle_epi32(down, 0x55)),
                             FL_SQUARE_SHIFT);
}

static void sample_squares_avx2(uint8_t *out, const uint8_t *in, size_t stride, fl_fixed_ray given,
                                const fl_phase_table *table, size_t pixels) {
    fl_fixed_ray ray = given; /* The compiler keeps a local copy in registers. */
    for (; pixels >= 4; pixels -= 4, out += sizeof(__m128i)) {
        __m256i first = sample_two(&ray, in, stride, table);
        __m256i words = _mm256_packs_epi32(first, sample_two(&ray, in, stride, table));
        __m256i bytes = _mm256_packus_epi16(words, words);
        _mm_storeu_si128((__m128i *)out, _mm_unpacklo_epi32(_mm256_castsi256_si128(bytes),
                                                            _mm256_extracti128_si256(bytes, 1)));
    }
    fl_kernels_plain.sample_squares(out, in, stride, ray, table, pixels);
}

/* Makes the 16 levels of two groups. mulhrs drops 15 bits and a weight has 14, so the difference
 * between the inputs is doubled. */
INLINE __m256i stretch_groups(const uint8_t *in, const fl_stretch_block *block, size_t group) {
    size_t x = group * FL_STRETCH_GROUP;
    __m256i windows = _mm256_set_m128i(load_half(in + block->windows[group + 1]),
                                       load_half(in + block->windows[group]));
    __m256i pairs = _mm256_shuffle_epi8(windows, load(block->pairs + x));
    __m256i minus_two_and_two = _mm256_set1_epi16(0x02fe);
    __m256i rises = _mm256_maddubs_epi16(pairs, minus_two_and_two);
    return _mm256_add_epi16(_mm256_and_si256(pairs, _mm256_set1_epi16(0xff)),
                            _mm256_mulhrs_epi16(rises, load(block->weights + x)));
}

static void stretch_across_avx2(uint8_t *out, const uint8_t *in, const fl_stretch_block *blocks,
                                size_t block_count) {
    for (size_t i = 0; i < block_count; i++) {
        __m256i levels = _mm256_packus_epi16(stretch_groups(in, blocks + i, 0),
                                             stretch_groups(in, blocks + i, 2));
        store(out + i * FL_STRETCH_BLOCK, _mm256_permute4x64_epi64(levels, 0xd8));
    }
}

static void split_channels_avx2(uint8_t *out, size_t stride, const uint8_t *in, size_t channels,
                                size_t pixels) {
    if (pixels < 32) {
        fl_kernels_plain.split_channels(out, stride, in, channels, pixels);
        return;
    }
    __m256i by_channel = _mm256_broadcastsi128_si256(
        _mm_setr_epi8(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15));
    __m256i lanes_in_turn = _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7);
    for (size_t start = 0; start < pixels; start += 32) {
        size_t x = next_start(start, 32, pixels);
        __m256i eights[4];
        for (size_t i = 0; i < 4; i++)
            eights[i] = _mm256_shuffle_epi8(load(in + (x + 8 * i) * FL_PIXEL_BYTES), by_channel);
        __m256i red_green[2] = {_mm256_unpacklo_epi32(eights[0], eights[1]),
                                _mm256_unpacklo_epi32(eights[2], eights[3])};
        __m256i blue_alpha[2] = {_mm256_unpackhi_epi32(eights[0], eights[1]),
                                 _mm256_unpackhi_epi32(eights[2], eights[3])};
        __m256i planes[4] = {_mm256_unpacklo_epi64(red_green[0], red_green[1]),
                             _mm256_unpackhi_epi64(red_green[0], red_green[1]),
                             _mm256_unpacklo_epi64(blue_alpha[0], blue_alpha[1]),
                             _mm256_unpackhi_epi64(blue_alpha[0], blue_alpha[1])};
        for (size_t channel = 0; channel < 4; channel++)
            if (channel < channels)
                store(out + channel * stride + x,
                      _mm256_permutevar8x32_epi32(planes[channel], lanes_in_turn));
    }
}

static void pack_channels_avx2(uint8_t *out, const uint8_t *in, size_t channels, size_t pixels) {
    if (channels == 1) {
        split_channels_avx2(out, 0, in, 1, pixels);
        return;
    }
    if (channels != 3 || pixels < 8) {
        fl_kernels_plain.pack_channels(out, in, channels, pixels);
        return;
    }
    __m256i without_alpha = _mm256_broadcastsi128_si256(
        _mm_setr_epi8(0, 1, 2, 4, 5, 6, 8, 9, 10, 12, 13, 14, -1, -1, -1, -1));
    __m256i without_gap = _mm256_setr_epi32(0, 1, 2, 4, 5, 6, 3, 7);
    for (size_t start = 0; start < pixels; start += 8) {
        size_t x = next_start(start, 8, pixels);
        __m256i lanes = _mm256_shuffle_epi8(load(in + x * FL_PIXEL_BYTES), without_alpha);
        __m256i packed = _mm256_permutevar8x32_epi32(lanes, without_gap);
        _mm_storeu_si128((__m128i *)(out + x * 3), _mm256_castsi256_si128(packed));
        _mm_storel_epi64((__m128i *)(out + x * 3 + 16), _mm256_extracti128_si256(packed, 1));
    }
}

static void merge_channels_avx2(uint8_t *out, const uint8_t *const in[4], size_t pixels) {
    if (pixels < 32) {
        fl_kernels_plain.merge_channels(out, in, pixels);
        return;
    }
    const uint8_t *rows[4] = {in[0], in[1], in[2], in[3]};
    /* Unpacking stays within 128-bit lanes, so the groups of four bytes are first moved to the lane
     * that needs them. */
    __m256i by_lane = _mm256_setr_epi32(0, 2, 4, 6, 1, 3, 5, 7);
    for (size_t start = 0; start < pixels; start += 32) {
        size_t x = next_start(start, 32, pixels);
        __m256i channels[4];
        for (size_t i = 0; i < 4; i++)
            channels[i] = _mm256_permutevar8x32_epi32(load(rows[i] + x), by_lane);
        __m256i first[2] = {_mm256_unpacklo_epi8(channels[0], channels[1]),
                            _mm256_unpackhi_epi8(channels[0], channels[1])};
        __m256i last[2] = {_mm256_unpacklo_epi8(channels[2], channels[3]),
                           _mm256_unpackhi_epi8(channels[2], channels[3])};
        for (size_t half = 0; half < 2; half++) {
            uint8_t *at = out + (x + 16 * half) * FL_PIXEL_BYTES;
            store(at, _mm256_unpacklo_epi16(first[half], last[half]));
            store(at + 32, _mm256_unpackhi_epi16(first[half], last[half]));
        }
    }
}

INLINE __m256i product(__m256i values, int16_t factor) {
    return _mm256_mulhrs_epi16(values, _mm256_set1_epi16(factor));
}

/* In each 16-bit element, `y` has its level in the low byte. `cb` and `cr` have their level minus
 * 128 in the high byte. */
INLINE void to_colours(__m256i out[3], __m256i y, __m256i cb, __m256i cr,
                       const fl_colour_matrix *matrix) {
    y = _mm256_slli_epi16(_mm256_sub_epi16(y, _mm256_set1_epi16(matrix->black)), 7);
    y = _mm256_add_epi16(product(y, matrix->luma), _mm256_set1_epi16(32));
    __m256i shifts[3] = {
        product(cr, matrix->red_from_cr),
        _mm256_add_epi16(product(cb, matrix->green_from_cb), product(cr, matrix->green_from_cr)),
        product(cb, matrix->blue_from_cb)};
    for (size_t i = 0; i < 3; i++)
        out[i] = _mm256_srai_epi16(_mm256_adds_epi16(y, shifts[i]), 6);
}

static void convert_colour_avx2(uint8_t *out, size_t stride, const uint8_t *const in[3],
                                const fl_colour_matrix *given, size_t pixels) {
    if (pixels < 32) {
        fl_kernels_plain.convert_colour(out, stride, in, given, pixels);
        return;
    }
    const uint8_t *rows[3] = {in[0], in[1], in[2]};
    fl_colour_matrix matrix = *given;
    __m256i zero = _mm256_setzero_si256(), middle = _mm256_set1_epi8(-128);
    for (size_t start = 0; start < pixels; start += 32) {
        size_t x = next_start(start, 32, pixels);
        __m256i y = load(rows[0] + x), cb = _mm256_xor_si256(load(rows[1] + x), middle),
                cr = _mm256_xor_si256(load(rows[2] + x), middle), low[3], high[3];
        to_colours(low, _mm256_unpacklo_epi8(y, zero), _mm256_unpacklo_epi8(zero, cb),
                   _mm256_unpacklo_epi8(zero, cr), &matrix);
        to_colours(high, _mm256_unpackhi_epi8(y, zero), _mm256_unpackhi_epi8(zero, cb),
                   _mm256_unpackhi_epi8(zero, cr), &matrix);
        for (size_t i = 0; i < 3; i++)
            store(out + i * stride + x, _mm256_packus_epi16(low[i], high[i]));
    }
}

typedef enum { FLOAT32, FLOAT16, BFLOAT16 } float_format;

INLINE __m128i to_bfloat16(__m256 values) {
    __m256i bits = _mm256_castps_si256(values);
    __m256i odd = _mm256_and_si256(_mm256_srli_epi32(bits, 16), _mm256_set1_epi32(1));
    bits = _mm256_add_epi32(bits, _mm256_add_epi32(odd, _mm256_set1_epi32(0x7fff)));
    bits = _mm256_srli_epi32(bits, 16);
    return _mm_packus_epi32(_mm256_castsi256_si128(bits), _mm256_extracti128_si256(bits, 1));
}

INLINE void store_floats(uint8_t *at, __m256 values, float_format format, bool past_cache) {
    if (format == FLOAT32) {
        if (past_cache)
            _mm256_stream_ps((float *)at, values);
        else
            _mm256_storeu_ps((float *)at, values);
        return;
    }
    __m128i halves = format == FLOAT16 ? _mm256_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT)
                                       : to_bfloat16(values);
    if (past_cache)
        _mm_stream_si128((__m128i *)at, halves);
    else
        _mm_storeu_si128((__m128i *)at, halves);
}

INLINE void scale_bytes(uint8_t *out, const uint8_t *in, size_t count, const fl_scaling *scaling,
                        float_format format) {
    size_t width = format == FLOAT32 ? 4 : 2;
    /* A batch is far larger than the cache, so whole cache lines are written with non-temporal
     * stores, which do not fetch them first. */
    bool past_cache = (uintptr_t)out % 64 == 0 && count * width % 64 == 0;
    /* x / 256 + x / (256 * 255) rounds as x / 255 does for every byte, and saves a division. */
    __m256 coarse = _mm256_set1_ps(scaling->to_unit_range ? 1.0F / 256 : 1.0F);
    __m256 fine = _mm256_set1_ps(scaling->to_unit_range ? 1.0F / (256 * 255) : 0.0F);
    for (size_t i = 0, phase = 0; i < count; i += 8) {
        bool whole = i + 8 <= count;
        int64_t bytes = 0;
        if (whole)
            memcpy(&bytes, in + i, 8);
        else
            for (size_t k = 0; i + k < count; k++)
                bytes |= (int64_t)in[i + k] << (8 * k);
        __m256 values = _mm256_cvtepi32_ps(_mm256_cvtepu8_epi32(_mm_cvtsi64_si128(bytes)));
        values = _mm256_add_ps(_mm256_mul_ps(values, coarse), _mm256_mul_ps(values, fine));
        values = _mm256_sub_ps(values, _mm256_loadu_ps(scaling->mean + phase));
        values = _mm256_div_ps(values, _mm256_loadu_ps(scaling->deviation + phase));
        if (!whole) {
            uint8_t last[32];
            store_floats(last, values, format, false);
            memcpy(out + i * width, last, (count - i) * width);
            return;
        }
        store_floats(out + i * width, values, format, past_cache);
        phase = phase + 8 == FL_SCALING_PERIOD ? 0 : phase + 8;
    }
}

static void scale_to_float32_avx2(void *out, const uint8_t *in, size_t count,
                                  const fl_scaling *scaling) {
    scale_bytes(out, in, count, scaling, FLOAT32);
}

static void scale_to_float16_avx2(void *out, const uint8_t *in, size_t count,
                                  const fl_scaling *scaling) {
    scale_bytes(out, in, count, scaling, FLOAT16);
}

static void scale_to_bfloat16_avx2(void *out, const uint8_t *in, size_t count,
                                   const fl_scaling *scaling) {
    scale_bytes(out, in, count, scaling, BFLOAT16);
}

static void copy_past_cache_avx2(uint8_t *out, const uint8_t *in, size_t step, size_t lines) {
    for (size_t i = 0; i < lines; i++)
        for (size_t half = 0; half < FL_CACHE_LINE; half += sizeof(__m256i))
            _mm256_stream_si256((__m256i *)(out + i * FL_CACHE_LINE + half),
                                load(in + i * step + half));
}

static void finish_stores_avx2(void) { _mm_sfence(); }

void fl_kernels_add_avx2(fl_kernels *kernels) {
    kernels->resize_down = resize_down_avx2;
    kernels->resize_across = resize_across_avx2;
    kernels->stretch_across = stretch_across_avx2;
    kernels->sample_squares = sample_squares_avx2;
    kernels->split_channels = split_channels_avx2;
    kernels->pack_channels = pack_channels_avx2;
    kernels->merge_channels = merge_channels_avx2;
    kernels->convert_colour = convert_colour_avx2;
    kernels->scale_to_float32 = scale_to_float32_avx2;
    kernels->scale_to_float16 = scale_to_float16_avx2;
    kernels->scale_to_bfloat16 = scale_to_bfloat16_avx2;
    kernels->copy_past_cache = copy_past_cache_avx2;
    kernels->finish_stores = finish_stores_avx2;
}
