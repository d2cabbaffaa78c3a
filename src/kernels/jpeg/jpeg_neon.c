/* The JPEG kernels for NEON. The plain Huffman kernels are kept, because Arm has no further
 * instructions that would help them. */
#include <arm_neon.h>

#include "kernels/jpeg/jpeg.h"

#define INLINE static inline __attribute__((always_inline))

static size_t copy_plain_bytes_neon(uint8_t *out, const uint8_t *in, size_t size) {
    size_t done = 0;
    for (; done + 16 <= size; done += 16) {
        uint8x16_t bytes = vld1q_u8(in + done);
        vst1q_u8(out + done, bytes);
        uint16x8_t is_marker = vreinterpretq_u16_u8(vceqq_u8(bytes, vdupq_n_u8(0xff)));
        uint64_t nibbles = vget_lane_u64(vreinterpret_u64_u8(vshrn_n_u16(is_marker, 4)), 0);
        if (nibbles)
            return done + (size_t)__builtin_ctzll(nibbles) / 4;
    }
    return done + fl_jpeg_kernels_plain.copy_plain_bytes(out + done, in + done, size - done);
}

typedef int16x8_t vector; /* A vector holds one row of a block. */

INLINE vector add(vector a, vector b) { return vqaddq_s16(a, b); }
INLINE vector subtract(vector a, vector b) { return vqsubq_s16(a, b); }
INLINE vector multiply(vector a, int16_t by) { return vqrdmulhq_n_s16(a, by); }
INLINE vector halve(vector a) { return vshrq_n_s16(a, 1); }

#include "kernels/jpeg/transform.h"

/* Three perfect shuffles. */
INLINE void transpose(vector v[8]) {
    for (int round = 0; round < 3; round++) {
        vector mixed[8];
        for (size_t i = 0; i < 4; i++) {
            mixed[2 * i] = vzip1q_s16(v[i], v[i + 4]);
            mixed[2 * i + 1] = vzip2q_s16(v[i], v[i + 4]);
        }
        for (size_t i = 0; i < 8; i++)
            v[i] = mixed[i];
    }
}

INLINE void transform_row(uint8_t *out, size_t stride, fl_block_row blocks,
                          const fl_quantiser *quantiser, int shrink) {
    for (size_t n = 0, side = 8 / (size_t)shrink; n < blocks.count; n++, out += side) {
        const int16_t *block = fl_block_at(&blocks, n);
        vector v[8];
        for (size_t i = 0; i < 8; i++)
            v[i] = vqrdmulhq_s16(
                vmulq_s16(vld1q_s16(block + 8 * i), vld1q_s16(quantiser->steps + 8 * i)),
                vld1q_s16(fl_dct_scales + 8 * i));
        transform_pass(v);
        average(v, shrink);
        transpose(v);
        transform_pass(v);
        average(v, shrink);
        for (size_t y = 0; y < side; y++) {
            int8x8_t levels = veor_s8(vqrshrn_n_s16(v[y], FL_DCT_FRACTION), vdup_n_s8(-128));
            memcpy(out + y * stride, &levels, side);
        }
    }
}

static void transform_blocks_neon(uint8_t *out, size_t stride, const fl_block_row *blocks,
                                  const fl_quantiser *quantiser, int shrink) {
    if (shrink == 1)
        transform_row(out, stride, *blocks, quantiser, 1);
    else if (shrink == 2)
        transform_row(out, stride, *blocks, quantiser, 2);
    else
        transform_row(out, stride, *blocks, quantiser, 4);
}

void fl_jpeg_kernels_add_neon(fl_jpeg_kernels *kernels) {
    kernels->copy_plain_bytes = copy_plain_bytes_neon;
    kernels->transform_blocks = transform_blocks_neon;
}
