#include <arm_neon.h>
#include <string.h>

#include "kernels/tables/stripes.h"

#define TIER(name) name##_neon
typedef float64x2_t reals;
enum { PARTS = 4 };

static inline reals lesser(reals a, reals b) { return vbslq_f64(vcltq_f64(a, b), a, b); }
static inline reals greater(reals a, reals b) { return vbslq_f64(vcgtq_f64(a, b), a, b); }
static inline reals filled(reals a, reals b) { return vbslq_f64(vceqq_f64(a, a), a, b); }

/* Copies the first `width` of a stripe's 4-byte items, without a call to memcpy. */
static inline void copy_first(void *out, const void *in, size_t width) {
#pragma GCC unroll 4
    for (size_t piece = FL_STRIPE_WIDTH; piece > 0; piece /= 2) {
        size_t at = 4 * (width & ~(2 * piece - 1));
        if (width & piece)
            memcpy((uint8_t *)out + at, (const uint8_t *)in + at, 4 * piece);
    }
}

/* Converts four cells, and sets the lanes of the result that hold long numbers. */
static inline uint32x4_t load_four(reals *out, uint32x4_t cells) {
    uint32x4_t tags = vandq_u32(cells, vdupq_n_u32(FL_CELL_TAG_MASK));
    uint32x4_t bytes_of_divisors = vmlaq_n_u32(vdupq_n_u32(0x03020100), tags, 0x04040404);
    float32x4_t divisors = vreinterpretq_f32_u8(vqtbl4q_u8(
        vld1q_u8_x4((const uint8_t *)fl_cell_divisors), vreinterpretq_u8_u32(bytes_of_divisors)));
    int32x4_t digits = vshrq_n_s32(vreinterpretq_s32_u32(cells), FL_CELL_TAG_BITS);
    out[0] = vcvtq_f64_s64(vmovl_s32(vget_low_s32(digits))) / vcvt_f64_f32(vget_low_f32(divisors));
    out[1] = vcvtq_f64_s64(vmovl_high_s32(digits)) / vcvt_high_f64_f32(divisors);
    /* The two tags of long numbers differ only in their lowest bit. */
    return vceqq_u32(vshrq_n_u32(tags, 1), vdupq_n_u32(FL_CELL_INT64 / 2));
}

static inline bool load_row(reals *out, const fl_cell *at, size_t width) {
    fl_cell cells[FL_STRIPE_WIDTH] = {0};
    copy_first(cells, at, width);
    return vmaxvq_u32(vorrq_u32(load_four(out, vld1q_u32(cells)),
                                load_four(out + 2, vld1q_u32(cells + 4)))) != 0;
}

static inline bool store_row(float *out, const reals *values, size_t width) {
    float floats[FL_STRIPE_WIDTH];
    uint32x4_t infinite = vdupq_n_u32(0);
    for (uint32_t first = 0; first < FL_STRIPE_WIDTH; first += 4) {
        float32x4_t four =
            vcvt_high_f32_f64(vcvt_f32_f64(values[first / 2]), values[first / 2 + 1]);
        vst1q_f32(floats + first, four);
        uint32x4_t inside =
            vcltq_u32((uint32x4_t){0, 1, 2, 3} + first, vdupq_n_u32((uint32_t)width));
        infinite |= vcageq_f32(four, vdupq_n_f32(INFINITY)) & inside;
    }
    copy_first(out, floats, width);
    return vmaxvq_u32(infinite) != 0;
}

#include "kernels/tables/stripes_loops.h"
