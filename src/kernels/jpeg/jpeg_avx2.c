#include <immintrin.h>

#include "kernels/jpeg/huffman_lanes.h"

#define INLINE static inline __attribute__((always_inline))

static size_t copy_plain_bytes_avx2(uint8_t *out, const uint8_t *in, size_t size) {
    size_t done = 0;
    for (; done + 64 <= size; done += 64) {
        uint64_t found = 0;
        for (size_t half = 0; half < 64; half += 32) {
            __m256i bytes = _mm256_loadu_si256((const __m256i *)(in + done + half));
            _mm256_storeu_si256((__m256i *)(out + done + half), bytes);
            __m256i is_marker = _mm256_cmpeq_epi8(bytes, _mm256_set1_epi8(-1));
            found |= (uint64_t)(uint32_t)_mm256_movemask_epi8(is_marker) << half;
        }
        if (found)
            return done + (size_t)__builtin_ctzll(found);
    }
    return done + fl_jpeg_kernels_plain.copy_plain_bytes(out + done, in + done, size - done);
}

uint64_t fl_measure_blocks_avx2(const fl_huffman *huffman, fl_lanes *lanes) {
    return measure_blocks(huffman, lanes);
}

uint64_t fl_decode_blocks_avx2(const fl_huffman *huffman, fl_lanes *lanes) {
    return decode_blocks(huffman, lanes);
}

typedef __m256i vector; /* A vector holds one row from each of two blocks. */

INLINE vector add(vector a, vector b) { return _mm256_adds_epi16(a, b); }
INLINE vector subtract(vector a, vector b) { return _mm256_subs_epi16(a, b); }
INLINE vector multiply(vector a, int16_t by) {
    return _mm256_mulhrs_epi16(a, _mm256_set1_epi16(by));
}
INLINE vector halve(vector a) { return _mm256_srai_epi16(a, 1); }

#include "kernels/jpeg/transform.h"

INLINE __m128i load_row(const int16_t *at) { return _mm_loadu_si128((const __m128i *)at); }
INLINE vector load_twice(const int16_t *at) { return _mm256_broadcastsi128_si256(load_row(at)); }

INLINE void transpose(vector v[8]) {
    vector twos[8], fours[8];
    for (size_t i = 0; i < 8; i += 2) {
        twos[i] = _mm256_unpacklo_epi16(v[i], v[i + 1]);
        twos[i + 1] = _mm256_unpackhi_epi16(v[i], v[i + 1]);
    }
    for (size_t i = 0; i < 4; i++) {
        size_t from = i / 2 * 4 + i % 2;
        fours[2 * i] = _mm256_unpacklo_epi32(twos[from], twos[from + 2]);
        fours[2 * i + 1] = _mm256_unpackhi_epi32(twos[from], twos[from + 2]);
    }
    for (size_t i = 0; i < 4; i++) {
        v[2 * i] = _mm256_unpacklo_epi64(fours[i], fours[i + 4]);
        v[2 * i + 1] = _mm256_unpackhi_epi64(fours[i], fours[i + 4]);
    }
}

/* Converts two rows to levels. Each 128-bit lane of the result is one row, and begins with the
 * first `side` levels of both blocks. */
INLINE vector to_levels(vector upper, vector lower, size_t side) {
    int16_t rounding = 1 << (15 - FL_DCT_FRACTION);
    vector bytes = _mm256_packs_epi16(multiply(upper, rounding), multiply(lower, rounding));
    bytes = _mm256_permute4x64_epi64(_mm256_xor_si256(bytes, _mm256_set1_epi8(-128)), 0xd8);
    if (side == 8)
        return bytes;
    return side == 4 ? _mm256_shuffle_epi32(bytes, 0x08)
                     : _mm256_shuffle_epi8(bytes, _mm256_set1_epi32(0x09080100));
}

INLINE void transform_pair(uint8_t *out, size_t stride, const int16_t *left, const int16_t *right,
                           const fl_quantiser *quantiser, int shrink, size_t blocks) {
    vector v[8];
    for (size_t i = 0; i < 8; i++) {
        v[i] = _mm256_set_m128i(load_row(right + 8 * i), load_row(left + 8 * i));
        v[i] = _mm256_mulhrs_epi16(_mm256_mullo_epi16(v[i], load_twice(quantiser->steps + 8 * i)),
                                   load_twice(fl_dct_scales + 8 * i));
    }
    transform_pass(v);
    average(v, shrink);
    size_t side = 8 / (size_t)shrink;
    for (size_t i = side; i < 8; i++)
        v[i] = v[0];
    transpose(v);
    transform_pass(v);
    average(v, shrink);
    for (size_t y = 0; y < side; y += 2) {
        vector rows = to_levels(v[y], v[y + 1], side);
        __m128i upper = _mm256_castsi256_si128(rows), lower = _mm256_extracti128_si256(rows, 1);
        memcpy(out + y * stride, &upper, blocks * side);
        memcpy(out + (y + 1) * stride, &lower, blocks * side);
    }
}

INLINE void transform_row(uint8_t *out, size_t stride, fl_block_row blocks,
                          const fl_quantiser *quantiser, int shrink) {
    for (; blocks.count >= 2; blocks.count -= 2, blocks.first += blocks.to_next_pair) {
        transform_pair(out, stride, blocks.first, blocks.first + blocks.to_partner, quantiser,
                       shrink, 2);
        out += 16 / shrink;
    }
    if (blocks.count > 0)
        transform_pair(out, stride, blocks.first, blocks.first, quantiser, shrink, 1);
}

void fl_transform_blocks_avx2(uint8_t *out, size_t stride, const fl_block_row *blocks,
                              const fl_quantiser *quantiser, int shrink) {
    if (shrink == 1)
        transform_row(out, stride, *blocks, quantiser, 1);
    else if (shrink == 2)
        transform_row(out, stride, *blocks, quantiser, 2);
    else
        transform_row(out, stride, *blocks, quantiser, 4);
}

INLINE __m256i widen(const uint8_t *at) {
    return _mm256_cvtepu8_epi16(_mm_loadu_si128((const __m128i *)at));
}

INLINE __m256i thrice_and(__m256i a, __m256i b) {
    return _mm256_add_epi16(_mm256_add_epi16(a, a), _mm256_add_epi16(a, b));
}

static void upsample_avx2(uint8_t *out, const uint8_t *near, const uint8_t *far, size_t count) {
    for (size_t i = 0; i < count; i += 16) {
        __m256i own = thrice_and(widen(near + i), widen(far + i));
        __m256i left = thrice_and(own, thrice_and(widen(near + i - 1), widen(far + i - 1)));
        __m256i right = thrice_and(own, thrice_and(widen(near + i + 1), widen(far + i + 1)));
        left = _mm256_srli_epi16(_mm256_add_epi16(left, _mm256_set1_epi16(8)), 4);
        right = _mm256_srli_epi16(_mm256_add_epi16(right, _mm256_set1_epi16(7)), 4);
        _mm256_storeu_si256((__m256i *)(out + 2 * i),
                            _mm256_or_si256(left, _mm256_slli_epi16(right, 8)));
    }
}

void fl_jpeg_kernels_add_avx2(fl_jpeg_kernels *kernels) {
    kernels->copy_plain_bytes = copy_plain_bytes_avx2;
    kernels->measure_blocks = fl_measure_blocks_avx2;
    kernels->decode_blocks = fl_decode_blocks_avx2;
    kernels->transform_blocks = fl_transform_blocks_avx2;
    kernels->upsample = upsample_avx2;
}
