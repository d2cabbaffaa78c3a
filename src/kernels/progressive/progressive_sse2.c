/* The kernels for x86-64 CPUs that lack AVX2. SSE2 has no byte shuffle, so only list_zeros gains.
 */
#include <emmintrin.h>

#include "kernels/progressive/zero_lists.h"

static void list_zeros_sse2(const fl_band *restrict band, fl_band_block *blocks, size_t count) {
    for (fl_band_block *block = blocks; block < blocks + count; block++) {
        const __m128i *coefficients = (const __m128i *)block->coefficients;
        uint64_t is_zero = 0;
        for (size_t i = 0; i < 4; i++) {
            __m128i bytes = _mm_packs_epi16(coefficients[2 * i], coefficients[2 * i + 1]);
            is_zero |= (uint64_t)_mm_movemask_epi8(_mm_cmpeq_epi8(bytes, _mm_setzero_si128()))
                       << 16 * i;
        }
        list_zeros_of(band, block, is_zero);
    }
}

void fl_band_kernels_add_sse2(fl_band_kernels *kernels) { kernels->list_zeros = list_zeros_sse2; }
