#include <immintrin.h>

#include "kernels/progressive/band_lanes.h"
#include "kernels/progressive/zero_lists.h"

#define INLINE static inline __attribute__((always_inline))

static void decode_first_avx2(const fl_band *band, fl_band_lane *lanes, size_t count) {
    decode_first(band, lanes, count);
}

static void decode_refining_avx2(const fl_band *band, fl_band_lane *lanes, size_t count) {
    decode_refining(band, lanes, count);
}

INLINE __m256i repeat_word(uint64_t word) { return _mm256_set1_epi64x((long long)word); }

INLINE __m256i count_bits(__m256i bytes) {
    __m256i counts =
        _mm256_broadcastsi128_si256(_mm_setr_epi8(0, 1, 1, 2, 1, 2, 2, 3, 1, 2, 2, 3, 2, 3, 3, 4));
    __m256i low = _mm256_set1_epi8(15);
    return _mm256_add_epi8(_mm256_shuffle_epi8(counts, bytes & low),
                           _mm256_shuffle_epi8(counts, _mm256_srli_epi16(bytes, 4) & low));
}

/* Returns a bit for each of 32 coefficients, which is set if the coefficient is zero. */
INLINE uint64_t find_zeros(const __m256i *coefficients) {
    __m256i bytes =
        _mm256_permute4x64_epi64(_mm256_packs_epi16(coefficients[0], coefficients[1]), 0xd8);
    return (uint32_t)_mm256_movemask_epi8(_mm256_cmpeq_epi8(bytes, _mm256_setzero_si256()));
}

static void list_zeros_avx2(const fl_band *restrict band, fl_band_block *blocks, size_t count) {
    for (fl_band_block *block = blocks; block < blocks + count; block++) {
        const __m256i *coefficients = (const __m256i *)block->coefficients;
        list_zeros_of(band, block, find_zeros(coefficients) | find_zeros(coefficients + 2) << 32);
    }
}

/* A coefficient's correction is the bit whose number is the count of nonzero coefficients after
 * it. That count is worked out for 32 coefficients at once, in a byte for each. */
static void apply_corrections_avx2(const fl_band *band, fl_band_block *blocks, size_t count) {
    const __m256i own_bit = repeat_word(0x8040201008040201);
    const __m256i higher_bits = repeat_word(0x0080c0e0f0f8fcfe), seven = _mm256_set1_epi8(7);
    const __m256i change = _mm256_set1_epi16((int16_t)(1 << band->shift));
    for (fl_band_block *block = blocks; block < blocks + count; block++) {
        __m256i nonzero = repeat_word(block->nonzero), bits = repeat_word(block->corrections);
        __m256i in_higher_bytes = _mm256_srli_epi64(count_bits(nonzero), 8);
        UNROLLED
        for (int distance = 8; distance < 64; distance *= 2)
            in_higher_bytes =
                _mm256_add_epi8(in_higher_bytes, _mm256_srli_epi64(in_higher_bytes, distance));
        UNROLLED
        for (size_t half = 0; half < 2; half++) {
            /* The groups of eight are in the order that unpacking them to 16 bits undoes. */
            __m256i group =
                _mm256_add_epi8(_mm256_setr_epi64x(0, 2 * EACH_BYTE, EACH_BYTE, 3 * EACH_BYTE),
                                _mm256_set1_epi8((char)(4 * half)));
            __m256i mask = _mm256_shuffle_epi8(nonzero, group);
            __m256i after = _mm256_add_epi8(count_bits(mask & higher_bits),
                                            _mm256_shuffle_epi8(in_higher_bytes, group));
            __m256i bit = _mm256_shuffle_epi8(bits, _mm256_srli_epi16(after, 3) & seven) &
                          _mm256_shuffle_epi8(own_bit, after);
            __m256i stays =
                _mm256_cmpeq_epi8(_mm256_min_epu8(bit, mask & own_bit), _mm256_setzero_si256());
            __m256i *at = (__m256i *)block->coefficients + 2 * half;
            __m256i low = _mm256_andnot_si256(_mm256_unpacklo_epi8(stays, stays), change);
            __m256i high = _mm256_andnot_si256(_mm256_unpackhi_epi8(stays, stays), change);
            at[0] = _mm256_add_epi16(at[0], _mm256_sign_epi16(low, at[0]));
            at[1] = _mm256_add_epi16(at[1], _mm256_sign_epi16(high, at[1]));
        }
    }
}

/* A shuffle reads only 16 bytes, so each vector of output is gathered from all eight such parts of
 * the input. A byte's control has its top bit set, and so gives 0, in seven of them. */
static void reorder_blocks_avx2(int16_t *out, size_t out_step, const fl_band_block *in,
                                size_t in_step, size_t count, const uint8_t order[FL_BLOCK_SIZE]) {
    __m256i controls[4][8];
    for (size_t i = 0; i < 4; i++) {
        __m256i places = _mm256_cvtepu8_epi16(_mm_loadu_si128((const __m128i *)order + i));
        __m256i bytes =
            _mm256_mullo_epi16(places, _mm256_set1_epi16(0x0202)) | _mm256_set1_epi16(0x0100);
        for (int part = 0; part < 8; part++)
            controls[i][part] = _mm256_adds_epu8(bytes ^ _mm256_set1_epi8((char)(16 * part)),
                                                 _mm256_set1_epi8(0x70));
    }
    for (size_t block = 0; block < count; block++) {
        const __m128i *parts = (const __m128i *)in[block * in_step].coefficients;
        __m256i gathered[4] = {0};
        _Pragma("GCC unroll 8") for (size_t part = 0; part < 8; part++) {
            __m256i twice = _mm256_broadcastsi128_si256(parts[part]);
            UNROLLED
            for (size_t i = 0; i < 4; i++)
                gathered[i] |= _mm256_shuffle_epi8(twice, controls[i][part]);
        }
        UNROLLED
        for (size_t i = 0; i < 4; i++)
            _mm256_storeu_si256((__m256i *)(out + block * out_step) + i, gathered[i]);
    }
}

const fl_band_kernels fl_band_kernels_avx2 = {
    .decode_first = decode_first_avx2,
    .list_zeros = list_zeros_avx2,
    .decode_refining = decode_refining_avx2,
    .apply_corrections = apply_corrections_avx2,
    .reorder_blocks = reorder_blocks_avx2,
};
