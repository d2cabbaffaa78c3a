/* Turns a block's mask of nonzero coefficients into its list of zeros, eight coefficients at a
 * time. The vector tiers of list_zeros share this. */
#pragma once

#ifdef __ARM_NEON
#include <arm_neon.h>
#endif

#include "kernels/progressive/progressive.h"

#define PLACE_OF(bit, byte)                                                                        \
    ((uint64_t)((byte) >> (bit) & 1) * (bit) << 8 * __builtin_popcount((byte) % (1 << (bit))))
#define PLACES_1(byte)                                                                             \
    (PLACE_OF(1, byte) | PLACE_OF(2, byte) | PLACE_OF(3, byte) | PLACE_OF(4, byte) |               \
     PLACE_OF(5, byte) | PLACE_OF(6, byte) | PLACE_OF(7, byte))
#define PLACES_4(n) PLACES_1(n), PLACES_1((n) + 1), PLACES_1((n) + 2), PLACES_1((n) + 3)
#define PLACES_16(n) PLACES_4(n), PLACES_4((n) + 4), PLACES_4((n) + 8), PLACES_4((n) + 12)
#define PLACES_64(n) PLACES_16(n), PLACES_16((n) + 16), PLACES_16((n) + 32), PLACES_16((n) + 48)

/* For each byte, the places of its set bits. They are packed into bytes, lowest first. */
static const uint64_t places_of_bits[256] = {PLACES_64(0), PLACES_64(64), PLACES_64(128),
                                             PLACES_64(192)};

#define EACH_BYTE UINT64_C(0x0101010101010101)

/* Returns the number of set bits in each byte. */
static inline uint64_t count_bits_of_bytes(uint64_t bits) {
#ifdef __ARM_NEON
    return vget_lane_u64(vreinterpret_u64_u8(vcnt_u8(vcreate_u8(bits))), 0);
#else
    bits -= bits >> 1 & 0x55 * EACH_BYTE;
    bits = (bits & 0x33 * EACH_BYTE) + (bits >> 2 & 0x33 * EACH_BYTE);
    return (bits + (bits >> 4)) & 0x0f * EACH_BYTE;
#endif
}

/* `is_zero` has a bit for each of the block's coefficients. */
static inline void list_zeros_of(const fl_band *band, fl_band_block *block, uint64_t is_zero) {
    uint64_t in_band = fl_band_mask(band->first, band->last), zeros = is_zero & in_band;
    uint64_t ends = count_bits_of_bytes(zeros) * EACH_BYTE;
    size_t count = 0;
    _Pragma("GCC unroll 8") for (size_t byte = 0; byte < 8; byte++) {
        uint64_t places = places_of_bits[(uint8_t)(zeros >> 8 * byte)] + 8 * byte * EACH_BYTE;
        memcpy(block->zeros + count, &places, sizeof places);
        count = (uint8_t)(ends >> 8 * byte);
    }
    memset(block->zeros + count, FL_NO_SUCH_ZERO, FL_LONGEST_SKIP + 1);
    block->zeros[FL_END_OF_ZEROS] = (uint8_t)(FL_END_OF_ZEROS + band->last + 1 - count);
    block->nonzero = ~is_zero & in_band;
}
