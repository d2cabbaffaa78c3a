#include <immintrin.h>

#include "kernels/tables/cells_avx2.h"
#include "kernels/tables/stripes.h"

#define TIER(name) name##_avx2
typedef __m256d reals;
enum { PARTS = 2 };

static inline reals lesser(reals a, reals b) { return _mm256_min_pd(a, b); }
static inline reals greater(reals a, reals b) { return _mm256_max_pd(a, b); }
static inline reals filled(reals a, reals b) {
    return _mm256_blendv_pd(a, b, _mm256_cmp_pd(a, a, _CMP_UNORD_Q));
}

static inline __m256i first_lanes(size_t width) {
    return _mm256_cmpgt_epi32(_mm256_set1_epi32((int)width),
                              _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
}

static inline bool load_row(reals *out, const fl_cell *at, size_t width) {
    __m256i cells = width == FL_STRIPE_WIDTH
                        ? _mm256_loadu_si256((const __m256i *)at)
                        : _mm256_maskload_epi32((const int *)at, first_lanes(width));
    fl_cells_to_reals_avx2(out, cells);
    return _mm256_movemask_epi8(fl_long_numbers_avx2(cells)) != 0;
}

/* A masked store is slow on AMD's CPUs, so a narrow row is stored in pieces. */
static inline void store_first(float *out, __m256 floats, size_t width) {
    __m128 rest = _mm256_castps256_ps128(floats);
    if (width & 4) {
        _mm_storeu_ps(out, rest);
        rest = _mm256_extractf128_ps(floats, 1);
    }
    if (width & 2) {
        _mm_storeu_si64(out + (width & 4), _mm_castps_si128(rest));
        rest = _mm_movehl_ps(rest, rest);
    }
    if (width & 1)
        _mm_store_ss(out + width - 1, rest);
}

static inline bool store_row(float *out, const reals *values, size_t width) {
    __m256 floats = _mm256_set_m128(_mm256_cvtpd_ps(values[1]), _mm256_cvtpd_ps(values[0]));
    if (width == FL_STRIPE_WIDTH)
        _mm256_storeu_ps(out, floats);
    else
        store_first(out, floats, width);
    __m256 sizes = _mm256_andnot_ps(_mm256_set1_ps(-0.0F), floats);
    int infinite = _mm256_movemask_ps(_mm256_cmp_ps(sizes, _mm256_set1_ps(INFINITY), _CMP_EQ_OQ));
    return (infinite & ((1 << width) - 1)) != 0;
}

#include "kernels/tables/stripes_loops.h"
