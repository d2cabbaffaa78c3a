/* As in the AVX2 tier, a row's last vector overlaps the one before it, and a row shorter than a
 * vector goes to the plain kernel. */
#include <arm_neon.h>
#include <string.h>

#include "kernels/kernels.h"

#define INLINE static inline __attribute__((always_inline))

enum { WIDTH = 16 };

INLINE size_t next_start(size_t start, size_t count) {
    return start + WIDTH <= count ? start : count - WIDTH;
}

INLINE int16x8_t widen(uint8x8_t bytes) { return vreinterpretq_s16_u16(vmovl_u8(bytes)); }

INLINE uint8x8_t to_levels(int32x4_t low, int32x4_t high) {
    return vqmovn_u16(
        vqrshrun_high_n_s32(vqrshrun_n_s32(low, FL_WEIGHT_BITS), high, FL_WEIGHT_BITS));
}

static void resize_down_neon(uint8_t *out, const uint8_t *in, size_t stride, const int16_t *weights,
                             size_t taps, size_t size) {
    if (size < WIDTH) {
        fl_kernels_plain.resize_down(out, in, stride, weights, taps, size);
        return;
    }
    for (size_t start = 0; start < size; start += WIDTH) {
        size_t x = next_start(start, size);
        int32x4_t sums[4] = {0};
        for (size_t tap = 0; tap < taps; tap++) {
            uint8x16_t row = vld1q_u8(in + tap * stride + x);
            int16x8_t low = widen(vget_low_u8(row)), high = widen(vget_high_u8(row));
            sums[0] = vmlal_n_s16(sums[0], vget_low_s16(low), weights[tap]);
            sums[1] = vmlal_high_n_s16(sums[1], low, weights[tap]);
            sums[2] = vmlal_n_s16(sums[2], vget_low_s16(high), weights[tap]);
            sums[3] = vmlal_high_n_s16(sums[3], high, weights[tap]);
        }
        vst1q_u8(out + x, vcombine_u8(to_levels(sums[0], sums[1]), to_levels(sums[2], sums[3])));
    }
}

INLINE int32x4_t add_taps(int32x4_t sum, const uint8_t *pixels, const int16_t *given) {
    uint8x16_t taps = vld1q_u8(pixels);
    int16x4_t weights = vld1_s16(given);
    int16x8_t first = widen(vget_low_u8(taps)), last = widen(vget_high_u8(taps));
    sum = vmlal_lane_s16(sum, vget_low_s16(first), weights, 0);
    sum = vmlal_high_lane_s16(sum, first, weights, 1);
    sum = vmlal_lane_s16(sum, vget_low_s16(last), weights, 2);
    return vmlal_high_lane_s16(sum, last, weights, 3);
}

static void resize_across_neon(uint8_t *out, const uint8_t *in, const int32_t *starts,
                               const int16_t *weights, size_t groups, size_t pixels) {
    for (size_t x = 0; x < pixels; x += FL_PIXEL_BLOCK) {
        int32x4_t sums[FL_PIXEL_BLOCK] = {0};
        for (size_t tap = 0; tap < groups * FL_TAP_GROUP; tap += FL_TAP_GROUP)
            for (size_t i = 0; i < FL_PIXEL_BLOCK; i++, weights += FL_TAP_GROUP)
                sums[i] =
                    add_taps(sums[i], in + ((size_t)starts[x + i] + tap) * FL_PIXEL_BYTES, weights);
        for (size_t i = 0; i < FL_PIXEL_BLOCK; i += 2)
            vst1_u8(out + (x + i) * FL_PIXEL_BYTES, to_levels(sums[i], sums[i + 1]));
    }
}

static void sample_squares_neon(uint8_t *out, const uint8_t *in, size_t stride, fl_fixed_ray ray,
                                const fl_phase_table *table, size_t pixels) {
    for (size_t x = 0; x < pixels; x++) {
        fl_square square = fl_next_square(&ray, in, stride, table);
        int32x4_t total = vdupq_n_s32(0);
        for (size_t y = 0; y < FL_TAP_GROUP; y++) {
            int32x4_t sum = add_taps(vdupq_n_s32(0), square.corner + y * stride, square.across);
            total = vmlal_n_s16(total, vshrn_n_s32(sum, FL_SQUARE_ROW_SHIFT), square.down[y]);
        }
        uint16x4_t words = vqmovun_s32(vshrq_n_s32(total, FL_SQUARE_SHIFT));
        uint32_t pixel =
            vget_lane_u32(vreinterpret_u32_u8(vqmovn_u16(vcombine_u16(words, words))), 0);
        memcpy(out + x * FL_PIXEL_BYTES, &pixel, sizeof pixel);
    }
}

/* The multiplication drops 15 bits and a weight has 14, so the difference is doubled. */
static void stretch_across_neon(uint8_t *out, const uint8_t *in, const fl_stretch_block *blocks,
                                size_t block_count) {
    for (const fl_stretch_block *block = blocks; block < blocks + block_count; block++) {
        for (size_t x = 0; x < FL_STRETCH_BLOCK; x += FL_STRETCH_GROUP, out += FL_STRETCH_GROUP) {
            uint8x16_t window = vld1q_u8(in + block->windows[x / FL_STRETCH_GROUP]);
            uint8x8x2_t places = vld2_u8((const uint8_t *)block->pairs + 2 * x);
            int16x8_t first = widen(vqtbl1_u8(window, places.val[0]));
            int16x8_t rises = vsubq_s16(widen(vqtbl1_u8(window, places.val[1])), first);
            int16x8_t shares = vqrdmulhq_s16(vshlq_n_s16(rises, 1), vld1q_s16(block->weights + x));
            vst1_u8(out, vqmovun_s16(vaddq_s16(first, shares)));
        }
    }
}

static void split_channels_neon(uint8_t *out, size_t stride, const uint8_t *in, size_t channels,
                                size_t pixels) {
    if (pixels < WIDTH) {
        fl_kernels_plain.split_channels(out, stride, in, channels, pixels);
        return;
    }
    for (size_t start = 0; start < pixels; start += WIDTH) {
        size_t x = next_start(start, pixels);
        uint8x16x4_t planes = vld4q_u8(in + x * FL_PIXEL_BYTES);
        for (size_t channel = 0; channel < FL_PIXEL_BYTES; channel++)
            if (channel < channels)
                vst1q_u8(out + channel * stride + x, planes.val[channel]);
    }
}

static void pack_channels_neon(uint8_t *out, const uint8_t *in, size_t channels, size_t pixels) {
    if (channels == 1) {
        split_channels_neon(out, 0, in, 1, pixels);
        return;
    }
    if (channels != 3 || pixels < WIDTH) {
        fl_kernels_plain.pack_channels(out, in, channels, pixels);
        return;
    }
    for (size_t start = 0; start < pixels; start += WIDTH) {
        size_t x = next_start(start, pixels);
        uint8x16x4_t planes = vld4q_u8(in + x * FL_PIXEL_BYTES);
        uint8x16x3_t colours = {{planes.val[0], planes.val[1], planes.val[2]}};
        vst3q_u8(out + x * 3, colours);
    }
}

static void merge_channels_neon(uint8_t *out, const uint8_t *const in[4], size_t pixels) {
    if (pixels < WIDTH) {
        fl_kernels_plain.merge_channels(out, in, pixels);
        return;
    }
    for (size_t start = 0; start < pixels; start += WIDTH) {
        size_t x = next_start(start, pixels);
        uint8x16x4_t planes = {
            {vld1q_u8(in[0] + x), vld1q_u8(in[1] + x), vld1q_u8(in[2] + x), vld1q_u8(in[3] + x)}};
        vst4q_u8(out + x * FL_PIXEL_BYTES, planes);
    }
}

INLINE int16x8_t load_chroma(const uint8_t *at) {
    return vreinterpretq_s16_u16(vshll_n_u8(veor_u8(vld1_u8(at), vdup_n_u8(128)), 8));
}

static void convert_colour_neon(uint8_t *out, size_t stride, const uint8_t *const in[3],
                                const fl_colour_matrix *given, size_t pixels) {
    if (pixels < WIDTH) {
        fl_kernels_plain.convert_colour(out, stride, in, given, pixels);
        return;
    }
    const uint8_t *rows[3] = {in[0], in[1], in[2]};
    fl_colour_matrix matrix = *given;
    for (size_t start = 0; start < pixels; start += WIDTH) {
        for (size_t x = next_start(start, pixels), end = x + WIDTH; x < end; x += WIDTH / 2) {
            int16x8_t y = vsubq_s16(widen(vld1_u8(rows[0] + x)), vdupq_n_s16(matrix.black));
            int16x8_t cb = load_chroma(rows[1] + x), cr = load_chroma(rows[2] + x);
            y = vqrdmulhq_n_s16(vshlq_n_s16(y, 7), matrix.luma);
            int16x8_t shifts[3] = {vqrdmulhq_n_s16(cr, matrix.red_from_cr),
                                   vaddq_s16(vqrdmulhq_n_s16(cb, matrix.green_from_cb),
                                             vqrdmulhq_n_s16(cr, matrix.green_from_cr)),
                                   vqrdmulhq_n_s16(cb, matrix.blue_from_cb)};
            for (size_t i = 0; i < 3; i++)
                vst1_u8(out + i * stride + x, vqrshrun_n_s16(vqaddq_s16(y, shifts[i]), 6));
        }
    }
}

typedef enum { FLOAT32, FLOAT16, BFLOAT16 } float_format;

INLINE void store_floats(uint8_t *at, float32x4_t values, float_format format) {
    uint32x4_t bits = vreinterpretq_u32_f32(values);
    uint32x4_t odd = vandq_u32(vshrq_n_u32(bits, 16), vdupq_n_u32(1));
    if (format == FLOAT32)
        vst1q_u8(at, vreinterpretq_u8_f32(values));
    else if (format == FLOAT16)
        vst1_u8(at, vreinterpret_u8_f16(vcvt_f16_f32(values)));
    else
        vst1_u8(at, vreinterpret_u8_u16(vaddhn_u32(bits, vaddq_u32(odd, vdupq_n_u32(0x7fff)))));
}

INLINE void scale_eight(uint8_t *out, const uint8_t *in, const fl_scaling *scaling, size_t phase,
                        float_format format) {
    /* x / 256 + x / (256 * 255) rounds as x / 255 does for every byte, and saves a division. */
    float coarse = scaling->to_unit_range ? 1.0F / 256 : 1.0F;
    float fine = scaling->to_unit_range ? 1.0F / (256 * 255) : 0.0F;
    uint16x8_t levels = vmovl_u8(vld1_u8(in));
    for (size_t i = 0; i < 8; i += 4) {
        float32x4_t values =
            vcvtq_f32_u32(i == 0 ? vmovl_u16(vget_low_u16(levels)) : vmovl_high_u16(levels));
        values = vaddq_f32(vmulq_n_f32(values, coarse), vmulq_n_f32(values, fine));
        values = vsubq_f32(values, vld1q_f32(scaling->mean + phase + i));
        store_floats(out + i * (format == FLOAT32 ? 4 : 2),
                     vdivq_f32(values, vld1q_f32(scaling->deviation + phase + i)), format);
    }
}

INLINE void scale_bytes(uint8_t *out, const uint8_t *in, size_t count, const fl_scaling *scaling,
                        float_format format) {
    size_t width = format == FLOAT32 ? 4 : 2, i = 0, phase = 0;
    for (; i + 8 <= count; i += 8, phase = phase + 8 == FL_SCALING_PERIOD ? 0 : phase + 8)
        scale_eight(out + i * width, in + i, scaling, phase, format);
    if (i == count)
        return;
    uint8_t rest[8] = {0}, last[32];
    scale_eight(last, memcpy(rest, in + i, count - i), scaling, phase, format);
    memcpy(out + i * width, last, (count - i) * width);
}

static void scale_to_float32_neon(void *out, const uint8_t *in, size_t count,
                                  const fl_scaling *scaling) {
    scale_bytes(out, in, count, scaling, FLOAT32);
}

static void scale_to_float16_neon(void *out, const uint8_t *in, size_t count,
                                  const fl_scaling *scaling) {
    scale_bytes(out, in, count, scaling, FLOAT16);
}

static void scale_to_bfloat16_neon(void *out, const uint8_t *in, size_t count,
                                   const fl_scaling *scaling) {
    scale_bytes(out, in, count, scaling, BFLOAT16);
}

void fl_kernels_add_neon(fl_kernels *kernels) {
    kernels->resize_down = resize_down_neon;
    kernels->resize_across = resize_across_neon;
    kernels->stretch_across = stretch_across_neon;
    kernels->sample_squares = sample_squares_neon;
    kernels->split_channels = split_channels_neon;
    kernels->pack_channels = pack_channels_neon;
    kernels->merge_channels = merge_channels_neon;
    kernels->convert_colour = convert_colour_neon;
    kernels->scale_to_float32 = scale_to_float32_neon;
    kernels->scale_to_float16 = scale_to_float16_neon;
    kernels->scale_to_bfloat16 = scale_to_bfloat16_neon;
}
