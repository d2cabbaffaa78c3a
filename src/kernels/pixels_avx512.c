/* Only scale_to_float32 is measurably faster with AVX-512. The other pixel kernels use AVX2. */
#include <immintrin.h>

#include "kernels/kernels.h"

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
    kernels->scale_to_float32 = scale_to_float32_avx512;
}
