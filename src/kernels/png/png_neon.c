#include <arm_neon.h>

#define FL_PNG_LANES 16
#include "kernels/png/diagonals.h"

INLINE lanes load_parts(const uint8_t *at, size_t gap) { return vld1q_u8(at); }
INLINE void store_parts(uint8_t *at, size_t gap, lanes parts) { vst1q_u8(at, parts); }
INLINE lanes zip_low(lanes a, lanes b) { return vzip1q_u8(a, b); }
INLINE lanes zip_high(lanes a, lanes b) { return vzip2q_u8(a, b); }

INLINE lanes push_in(const uint8_t *first, lanes bytes) {
    return vextq_u8(vld1q_dup_u8(first), bytes, 15);
}

INLINE lanes minimum(lanes a, lanes b) { return vminq_u8(a, b); }
INLINE lanes maximum(lanes a, lanes b) { return vmaxq_u8(a, b); }
INLINE lanes excess(lanes a, lanes b) { return vqsubq_u8(a, b); }
INLINE lanes mean(lanes a, lanes b) { return vhaddq_u8(a, b); }

INLINE lanes choose(lanes mask, lanes if_set, lanes if_clear) {
    return vbslq_u8(mask, if_set, if_clear);
}

static void add_alpha_neon(uint8_t *out, const uint8_t *in, size_t pixels) {
    for (; pixels >= 16; pixels -= 16, in += 48, out += 64) {
        uint8x16x3_t rgb = vld3q_u8(in);
        uint8x16x4_t rgba = {{rgb.val[0], rgb.val[1], rgb.val[2], vdupq_n_u8(UINT8_MAX)}};
        vst4q_u8(out, rgba);
    }
    fl_png_kernels_plain.add_alpha(out, in, pixels);
}

const fl_png_kernels fl_png_kernels_neon = {.unfilter = unfilter_diagonals,
                                            .add_alpha = add_alpha_neon};
