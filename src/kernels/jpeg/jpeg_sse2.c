/* The JPEG kernels for x86-64 CPUs that lack AVX2. Only the inverse DCT gains on plain C. */
#include <emmintrin.h>

#include "kernels/jpeg/jpeg.h"

#define INLINE static inline __attribute__((always_inline))

typedef __m128i vector; /* A vector holds one row of a block. */

INLINE vector load(const int16_t *at) { return _mm_loadu_si128((const __m128i *)at); }
INLINE vector add(vector a, vector b) { return _mm_adds_epi16(a, b); }
INLINE vector subtract(vector a, vector b) { return _mm_subs_epi16(a, b); }
INLINE vector halve(vector a) { return _mm_srai_epi16(a, 1); }

/* SSE2 has no rounding multiplication. The positive factors are doubled, so that the result is the
 * product's high half, rounded by the top bit of its low half. Doubling a factor of a half or more
 * overflows, which takes `a` off the result. */
INLINE vector multiply_each(vector a, vector factors, bool are_half_or_more) {
    vector doubled = _mm_add_epi16(factors, factors);
    vector rounded =
        _mm_add_epi16(_mm_mulhi_epi16(a, doubled), _mm_srli_epi16(_mm_mullo_epi16(a, doubled), 15));
    return are_half_or_more ? _mm_add_epi16(rounded, a) : rounded;
}

INLINE vector multiply(vector a, int16_t by) {
    return multiply_each(a, _mm_set1_epi16(by), by >= 1 << 14);
}

#include "kernels/jpeg/transform.h"

/* Three perfect shuffles. */
INLINE void transpose(vector v[8]) {
    for (int round = 0; round < 3; round++) {
        vector mixed[8];
        for (size_t i = 0; i < 4; i++) {
            mixed[2 * i] = _mm_unpacklo_epi16(v[i], v[i + 4]);
            mixed[2 * i + 1] = _mm_unpackhi_epi16(v[i], v[i + 4]);
        }
        for (size_t i = 0; i < 8; i++)
            v[i] = mixed[i];
    }
}

INLINE void transform_row(uint8_t *out, size_t stride, fl_block_row blocks,
                          const fl_quantiser *quantiser, int shrink) {
    for (size_t n = 0, side = 8 / (size_t)shrink; n < blocks.count; n++, out += side) {
        const int16_t *block = fl_block_at(&blocks, n);
        vector v[8];
        for (size_t i = 0; i < 8; i++)
            v[i] =
                multiply_each(_mm_mullo_epi16(load(block + 8 * i), load(quantiser->steps + 8 * i)),
                              load(fl_dct_scales + 8 * i), true);
        transform_pass(v);
        average(v, shrink);
        transpose(v);
        transform_pass(v);
        average(v, shrink);
        for (size_t y = 0; y < side; y++) {
            /* Adding 128.5 levels both rounds and removes the sign. */
            vector words = _mm_srai_epi16(add(v[y], _mm_set1_epi16(257 << (FL_DCT_FRACTION - 1))),
                                          FL_DCT_FRACTION);
            vector levels = _mm_packus_epi16(words, words);
            memcpy(out + y * stride, &levels, side);
        }
    }
}

static void transform_blocks_sse2(uint8_t *out, size_t stride, const fl_block_row *blocks,
                                  const fl_quantiser *quantiser, int shrink) {
    if (shrink == 1)
        transform_row(out, stride, *blocks, quantiser, 1);
    else if (shrink == 2)
        transform_row(out, stride, *blocks, quantiser, 2);
    else
        transform_row(out, stride, *blocks, quantiser, 4);
}

void fl_jpeg_kernels_add_sse2(fl_jpeg_kernels *kernels) {
    kernels->transform_blocks = transform_blocks_sse2;
}
