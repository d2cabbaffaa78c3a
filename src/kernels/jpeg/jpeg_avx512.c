#include <immintrin.h>

#include "kernels/jpeg/jpeg.h"

#define INLINE static inline __attribute__((always_inline))

typedef __m512i vector; /* A vector holds one row from each of four blocks. */

INLINE vector add(vector a, vector b) { return _mm512_adds_epi16(a, b); }
INLINE vector subtract(vector a, vector b) { return _mm512_subs_epi16(a, b); }
INLINE vector multiply(vector a, int16_t by) {
    return _mm512_mulhrs_epi16(a, _mm512_set1_epi16(by));
}
INLINE vector halve(vector a) { return _mm512_srai_epi16(a, 1); }

#include "kernels/jpeg/transform.h"

INLINE void transpose(vector v[8]) {
    vector twos[8], fours[8];
    for (size_t i = 0; i < 8; i += 2) {
        twos[i] = _mm512_unpacklo_epi16(v[i], v[i + 1]);
        twos[i + 1] = _mm512_unpackhi_epi16(v[i], v[i + 1]);
    }
    for (size_t i = 0; i < 4; i++) {
        size_t from = i / 2 * 4 + i % 2;
        fours[2 * i] = _mm512_unpacklo_epi32(twos[from], twos[from + 2]);
        fours[2 * i + 1] = _mm512_unpackhi_epi32(twos[from], twos[from + 2]);
    }
    for (size_t i = 0; i < 4; i++) {
        v[2 * i] = _mm512_unpacklo_epi64(fours[i], fours[i + 4]);
        v[2 * i + 1] = _mm512_unpackhi_epi64(fours[i], fours[i + 4]);
    }
}

/* Dequantises the four rows of each block that start at coefficient `first`. */
INLINE void load_rows(vector v[4], const int16_t *const blocks[4], const fl_quantiser *quantiser,
                      size_t first) {
    vector steps = _mm512_loadu_si512(quantiser->steps + first),
           scales = _mm512_loadu_si512(fl_dct_scales + first);
    vector own[4], paired[4];
    for (size_t i = 0; i < 4; i++)
        own[i] = _mm512_mulhrs_epi16(
            _mm512_mullo_epi16(_mm512_loadu_si512(blocks[i] + first), steps), scales);
    for (size_t i = 0; i < 2; i++) {
        paired[i] = _mm512_shuffle_i64x2(own[2 * i], own[2 * i + 1], 0x44);
        paired[i + 2] = _mm512_shuffle_i64x2(own[2 * i], own[2 * i + 1], 0xee);
    }
    for (size_t i = 0; i < 4; i += 2) {
        v[i] = _mm512_shuffle_i64x2(paired[i], paired[i + 1], 0x88);
        v[i + 1] = _mm512_shuffle_i64x2(paired[i], paired[i + 1], 0xdd);
    }
}

/* `wanted` has a bit for each block that is to be written. */
INLINE void transform_four(uint8_t *out, size_t stride, const int16_t *const blocks[4],
                           const fl_quantiser *quantiser, __mmask8 wanted) {
    vector v[8];
    load_rows(v, blocks, quantiser, 0);
    load_rows(v + 4, blocks, quantiser, FL_BLOCK_SIZE / 2);
    transform_pass(v);
    transpose(v);
    transform_pass(v);
    int16_t rounding = 1 << (15 - FL_DCT_FRACTION);
    for (size_t y = 0; y < 8; y += 2) {
        vector bytes = _mm512_packs_epi16(multiply(v[y], rounding), multiply(v[y + 1], rounding));
        vector rows = _mm512_permutexvar_epi64(_mm512_setr_epi64(0, 2, 4, 6, 1, 3, 5, 7),
                                               bytes ^ _mm512_set1_epi8(-128));
        _mm256_mask_storeu_epi64(out + y * stride, wanted, _mm512_castsi512_si256(rows));
        _mm256_mask_storeu_epi64(out + (y + 1) * stride, wanted,
                                 _mm512_extracti64x4_epi64(rows, 1));
    }
}

static void transform_blocks_avx512(uint8_t *out, size_t stride, const fl_block_row *given,
                                    const fl_quantiser *quantiser, int shrink) {
    if (shrink > 1) {
        fl_transform_blocks_avx2(out, stride, given, quantiser, shrink);
        return;
    }
    fl_block_row row = *given;
    for (size_t done = 0; done < row.count; done += 4, row.first += 2 * row.to_next_pair) {
        size_t count = row.count - done < 4 ? row.count - done : 4;
        const int16_t *blocks[4];
        for (size_t i = 0; i < 4; i++)
            blocks[i] = i < count ? fl_block_at(&row, i) : row.first;
        transform_four(out + 8 * done, stride, blocks, quantiser, (__mmask8)((1U << count) - 1));
    }
}

void fl_jpeg_kernels_add_avx512(fl_jpeg_kernels *kernels) {
    kernels->decode_blocks = fl_decode_blocks_avx512;
    kernels->measure_blocks = fl_measure_blocks_avx512;
    kernels->has_vector_lanes = true;
    kernels->transform_blocks = transform_blocks_avx512;
}
