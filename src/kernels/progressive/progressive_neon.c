#include <arm_neon.h>

#include "kernels/progressive/band_lanes.h"
#include "kernels/progressive/zero_lists.h"

#define INLINE static inline __attribute__((always_inline))

static void decode_first_neon(const fl_band *band, fl_band_lane *lanes, size_t count) {
    decode_first(band, lanes, count);
}

static void decode_refining_neon(const fl_band *band, fl_band_lane *lanes, size_t count) {
    decode_refining(band, lanes, count);
}

INLINE uint8x16_t repeat_word(uint64_t word) { return vreinterpretq_u8_u64(vdupq_n_u64(word)); }
INLINE uint8x16_t own_bit(void) { return repeat_word(0x8040201008040201); }

/* Returns a byte for each of 16 coefficients. It has the coefficient's bit if that is zero. */
INLINE uint8x16_t find_zeros(const int16_t *coefficients) {
    uint16x8_t low = vceqzq_s16(vld1q_s16(coefficients));
    uint16x8_t high = vceqzq_s16(vld1q_s16(coefficients + 8));
    return vandq_u8(vuzp1q_u8(vreinterpretq_u8_u16(low), vreinterpretq_u8_u16(high)), own_bit());
}

static void list_zeros_neon(const fl_band *restrict band, fl_band_block *blocks, size_t count) {
    for (fl_band_block *block = blocks; block < blocks + count; block++) {
        const int16_t *at = block->coefficients;
        uint8x16_t fours = vpaddq_u8(vpaddq_u8(find_zeros(at), find_zeros(at + 16)),
                                     vpaddq_u8(find_zeros(at + 32), find_zeros(at + 48)));
        list_zeros_of(band, block,
                      vgetq_lane_u64(vreinterpretq_u64_u8(vpaddq_u8(fours, fours)), 0));
    }
}

INLINE void move_from_zero(int16_t *at, uint8x8_t distances, int16_t unit) {
    int16x8_t old = vld1q_s16(at), sign = vorrq_s16(vshrq_n_s16(old, 15), vdupq_n_s16(1));
    int16x8_t change = vmulq_n_s16(vreinterpretq_s16_u16(vmovl_u8(distances)), unit);
    vst1q_s16(at, vmlaq_s16(old, change, sign));
}

/* A coefficient's correction is the bit whose number is the count of nonzero coefficients after
 * it. That count is worked out for 16 coefficients at once, in a byte for each. */
static void apply_corrections_neon(const fl_band *band, fl_band_block *blocks, size_t count) {
    const uint8x16_t higher_bits = repeat_word(0x0080c0e0f0f8fcfe);
    const int16_t unit = (int16_t)(1 << band->shift);
    for (fl_band_block *block = blocks; block < blocks + count; block++) {
        uint8x16_t nonzero = repeat_word(block->nonzero), bits = repeat_word(block->corrections);
        uint64_t so_far = count_bits_of_bytes(block->nonzero) * EACH_BYTE;
        uint8x16_t in_higher_bytes = repeat_word((so_far >> 56) * EACH_BYTE - so_far);
        UNROLLED
        for (size_t quarter = 0; quarter < 4; quarter++) {
            uint8x16_t group = vcombine_u8(vdup_n_u8((uint8_t)(2 * quarter)),
                                           vdup_n_u8((uint8_t)(2 * quarter + 1)));
            uint8x16_t mask = vqtbl1q_u8(nonzero, group);
            uint8x16_t after =
                vaddq_u8(vcntq_u8(vandq_u8(mask, higher_bits)), vqtbl1q_u8(in_higher_bytes, group));
            uint8x16_t is_set = vtstq_u8(vqtbl1q_u8(bits, vshrq_n_u8(after, 3)),
                                         vqtbl1q_u8(own_bit(), vandq_u8(after, vdupq_n_u8(7))));
            uint8x16_t moves = vshrq_n_u8(vandq_u8(is_set, vtstq_u8(mask, own_bit())), 7);
            move_from_zero(block->coefficients + 16 * quarter, vget_low_u8(moves), unit);
            move_from_zero(block->coefficients + 16 * quarter + 8, vget_high_u8(moves), unit);
        }
    }
}

/* A table look-up reads 64 bytes, so the low and the high bytes are reordered separately. */
static void reorder_blocks_neon(int16_t *out, size_t out_step, const fl_band_block *in,
                                size_t in_step, size_t count, const uint8_t order[FL_BLOCK_SIZE]) {
    for (size_t block = 0; block < count; block++) {
        uint8x16x4_t low, high;
        UNROLLED
        for (size_t i = 0; i < 4; i++) {
            uint8x16x2_t bytes =
                vld2q_u8((const uint8_t *)in[block * in_step].coefficients + 32 * i);
            low.val[i] = bytes.val[0];
            high.val[i] = bytes.val[1];
        }
        UNROLLED
        for (size_t i = 0; i < 4; i++) {
            uint8x16_t places = vld1q_u8(order + 16 * i);
            uint8x16x2_t bytes = {{vqtbl4q_u8(low, places), vqtbl4q_u8(high, places)}};
            vst2q_u8((uint8_t *)(out + block * out_step) + 32 * i, bytes);
        }
    }
}

const fl_band_kernels fl_band_kernels_neon = {
    .decode_first = decode_first_neon,
    .list_zeros = list_zeros_neon,
    .decode_refining = decode_refining_neon,
    .apply_corrections = apply_corrections_neon,
    .reorder_blocks = reorder_blocks_neon,
};
