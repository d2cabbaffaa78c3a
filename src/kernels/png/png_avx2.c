#include <immintrin.h>

#define FL_PNG_LANES 32
#include "kernels/png/diagonals.h"

INLINE lanes load_parts(const uint8_t *at, size_t gap) {
    return (lanes)_mm256_loadu2_m128i((const __m128i *)(at + gap), (const __m128i *)at);
}

INLINE void store_parts(uint8_t *at, size_t gap, lanes parts) {
    _mm256_storeu2_m128i((__m128i *)(at + gap), (__m128i *)at, (__m256i)parts);
}

INLINE lanes zip_low(lanes a, lanes b) {
    return (lanes)_mm256_unpacklo_epi8((__m256i)a, (__m256i)b);
}
INLINE lanes zip_high(lanes a, lanes b) {
    return (lanes)_mm256_unpackhi_epi8((__m256i)a, (__m256i)b);
}

/* Bytes shift only within a 128-bit part, so each part's new byte is first brought beside it. */
INLINE lanes push_in(const uint8_t *first, lanes bytes) {
    __m256i before = _mm256_inserti128_si256(_mm256_set1_epi8((char)*first),
                                             _mm256_castsi256_si128((__m256i)bytes), 1);
    return (lanes)_mm256_alignr_epi8((__m256i)bytes, before, 15);
}

INLINE lanes minimum(lanes a, lanes b) { return (lanes)_mm256_min_epu8((__m256i)a, (__m256i)b); }
INLINE lanes maximum(lanes a, lanes b) { return (lanes)_mm256_max_epu8((__m256i)a, (__m256i)b); }
INLINE lanes excess(lanes a, lanes b) { return (lanes)_mm256_subs_epu8((__m256i)a, (__m256i)b); }

/* The instruction rounds up. */
INLINE lanes mean(lanes a, lanes b) {
    return (lanes)_mm256_avg_epu8((__m256i)a, (__m256i)b) - ((a ^ b) & 1);
}

INLINE lanes choose(lanes mask, lanes if_set, lanes if_clear) {
    return (lanes)_mm256_blendv_epi8((__m256i)if_clear, (__m256i)if_set, (__m256i)mask);
}

/* Eight pixels have 24 bytes. The low part holds bytes 0 to 15, and the high part bytes 8 to 23. */
static void add_alpha_avx2(uint8_t *out, const uint8_t *in, size_t pixels) {
    __m256i spread =
        _mm256_setr_m128i(_mm_setr_epi8(0, 1, 2, -1, 3, 4, 5, -1, 6, 7, 8, -1, 9, 10, 11, -1),
                          _mm_setr_epi8(4, 5, 6, -1, 7, 8, 9, -1, 10, 11, 12, -1, 13, 14, 15, -1));
    __m256i opaque = _mm256_slli_epi32(_mm256_set1_epi32(UINT8_MAX), 24);
    for (; pixels >= 8; pixels -= 8, in += 24, out += 32) {
        __m256i colours = _mm256_shuffle_epi8((__m256i)load_parts(in, 8), spread);
        _mm256_storeu_si256((__m256i *)out, _mm256_or_si256(colours, opaque));
    }
    fl_png_kernels_plain.add_alpha(out, in, pixels);
}

const fl_png_kernels fl_png_kernels_avx2 = {.unfilter = unfilter_diagonals,
                                            .add_alpha = add_alpha_avx2};
