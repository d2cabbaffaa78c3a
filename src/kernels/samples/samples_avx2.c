#include <immintrin.h>

#include "kernels/samples/samples_loops.h"

/* Transposes 8 rows of 4 floats. Rows n and n + 4 share a vector, so no shuffle crosses its halves.
 */
static inline void transpose_8x4(float *out, size_t out_stride, const float *in, size_t in_stride) {
    __m256 rows[4];
    for (size_t i = 0; i < 4; i++)
        rows[i] = _mm256_loadu2_m128(in + (i + 4) * in_stride, in + i * in_stride);
    __m256 upper_left = _mm256_unpacklo_ps(rows[0], rows[1]);
    __m256 lower_left = _mm256_unpacklo_ps(rows[2], rows[3]);
    __m256 upper_right = _mm256_unpackhi_ps(rows[0], rows[1]);
    __m256 lower_right = _mm256_unpackhi_ps(rows[2], rows[3]);
    _mm256_storeu_ps(out, _mm256_shuffle_ps(upper_left, lower_left, 0x44));
    _mm256_storeu_ps(out + out_stride, _mm256_shuffle_ps(upper_left, lower_left, 0xee));
    _mm256_storeu_ps(out + 2 * out_stride, _mm256_shuffle_ps(upper_right, lower_right, 0x44));
    _mm256_storeu_ps(out + 3 * out_stride, _mm256_shuffle_ps(upper_right, lower_right, 0xee));
}

static void transpose_avx2(float *out, size_t out_stride, const float *in, size_t in_stride,
                           size_t rows, size_t columns) {
    for (size_t top = 0; top < rows; top += FL_BAND_ROWS)
        for (size_t left = 0; left < columns; left += 4)
            transpose_8x4(out + left * out_stride + top, out_stride, in + top * in_stride + left,
                          in_stride);
}

static void store_float16_avx2(void *out, const float *in, size_t count) {
    uint16_t *halves = out;
    size_t i = 0;
    for (; i + 8 <= count; i += 8)
        _mm_storeu_si128((__m128i *)(halves + i),
                         _mm256_cvtps_ph(_mm256_loadu_ps(in + i), _MM_FROUND_TO_NEAREST_INT));
    for (; i < count; i++)
        halves[i] = fl_float16_from_float(in[i]);
}

const fl_sample_kernels fl_sample_kernels_avx2 = {
    FL_SAMPLE_LOOPS,
    .transpose = transpose_avx2,
    .store_float16 = store_float16_avx2,
};
