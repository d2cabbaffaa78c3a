/* What the AVX2 kernels of fields.h and of stripes.h both do to a vector of eight cells. */
#pragma once

#include <immintrin.h>

#include "kernels/tables/cell.h"

/* Does what fl_cell_decimal does. */
static inline void fl_cells_to_reals_avx2(__m256d out[2], __m256i cells) {
    __m256 divisors =
        _mm256_blendv_ps(_mm256_permutevar8x32_ps(_mm256_loadu_ps(fl_cell_divisors), cells),
                         _mm256_permutevar8x32_ps(_mm256_loadu_ps(fl_cell_divisors + 8), cells),
                         _mm256_castsi256_ps(_mm256_slli_epi32(cells, 28)));
    __m256i digits = _mm256_srai_epi32(cells, FL_CELL_TAG_BITS);
    out[0] = _mm256_div_pd(_mm256_cvtepi32_pd(_mm256_castsi256_si128(digits)),
                           _mm256_cvtps_pd(_mm256_castps256_ps128(divisors)));
    out[1] = _mm256_div_pd(_mm256_cvtepi32_pd(_mm256_extracti128_si256(digits, 1)),
                           _mm256_cvtps_pd(_mm256_extractf128_ps(divisors, 1)));
}

/* Sets the lanes that hold long numbers. Their two tags differ only in the lowest bit. */
static inline __m256i fl_long_numbers_avx2(__m256i cells) {
    return _mm256_cmpeq_epi32(_mm256_and_si256(cells, _mm256_set1_epi32(FL_CELL_TAG_MASK - 1)),
                              _mm256_set1_epi32(FL_CELL_INT64));
}
