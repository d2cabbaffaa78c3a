#include <immintrin.h>

#include "kernels/tables/stripes.h"

#define TIER(name) name##_avx512
typedef __m512d reals;
enum { PARTS = 1 };

static inline reals lesser(reals a, reals b) { return _mm512_min_pd(a, b); }
static inline reals greater(reals a, reals b) { return _mm512_max_pd(a, b); }
static inline reals filled(reals a, reals b) {
    return _mm512_mask_mov_pd(a, _mm512_cmp_pd_mask(a, a, _CMP_UNORD_Q), b);
}

static inline __mmask8 first_lanes(size_t width) { return (__mmask8)((1U << width) - 1); }

static inline bool load_row(reals *out, const fl_cell *at, size_t width) {
    __m256i cells = _mm256_maskz_loadu_epi32(first_lanes(width), at);
    __m256 divisors = _mm256_permutex2var_ps(_mm256_loadu_ps(fl_cell_divisors), cells,
                                             _mm256_loadu_ps(fl_cell_divisors + 8));
    *out = _mm512_div_pd(_mm512_cvtepi32_pd(_mm256_srai_epi32(cells, FL_CELL_TAG_BITS)),
                         _mm512_cvtps_pd(divisors));
    /* The two tags of long numbers differ only in their lowest bit. */
    return _mm256_cmpeq_epi32_mask(_mm256_and_si256(cells, _mm256_set1_epi32(FL_CELL_TAG_MASK - 1)),
                                   _mm256_set1_epi32(FL_CELL_INT64)) != 0;
}

static inline bool store_row(float *out, const reals *values, size_t width) {
    enum { EITHER_INFINITY = 0x18 };
    __m256 floats = _mm512_cvtpd_ps(*values);
    _mm256_mask_storeu_ps(out, first_lanes(width), floats);
    return _mm256_mask_fpclass_ps_mask(first_lanes(width), floats, EITHER_INFINITY) != 0;
}

#include "kernels/tables/stripes_loops.h"
