/* Loops over one row of pixels. A pixel is always four bytes, RGBA, whatever the image had.
 *
 * Each kernel has a plain C reference, and every other tier gives the same bits. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    FL_PIXEL_BYTES = 4,
    FL_WEIGHT_BITS = 14, /* the weights of one output add up to 1 << FL_WEIGHT_BITS */
    FL_PIXEL_BLOCK = 8,  /* resize_across makes this many pixels at once ... */
    FL_TAP_GROUP = 4,    /* ... and takes this many taps of each at once */
    FL_SCALING_PERIOD = 24,
};

/* Where resize_across finds the weight of a tap. */
static inline size_t fl_weight_index(size_t pixel, size_t tap, size_t groups) {
    size_t block = pixel / FL_PIXEL_BLOCK * groups + tap / FL_TAP_GROUP;
    return (block * FL_PIXEL_BLOCK + pixel % FL_PIXEL_BLOCK) * FL_TAP_GROUP + tap % FL_TAP_GROUP;
}

/* Byte i becomes (byte / 255 - mean[i % period]) / deviation[i % period], each step rounded to
 * float as torchvision's are. The period is a multiple of 1, 3 and 4 channels and of a vector. */
typedef struct fl_scaling {
    bool to_unit_range; /* false: without the division by 255 */
    float mean[FL_SCALING_PERIOD];
    float deviation[FL_SCALING_PERIOD];
} fl_scaling;

/* From Y, Cb and Cr to RGB. `luma` has 14 bits of fraction, and the other factors have 13. */
typedef struct fl_colour_matrix {
    int16_t black; /* the Y that is */
    int16_t luma, red_from_cr, green_from_cb, green_from_cr, blue_from_cb;
} fl_colour_matrix;

typedef void fl_scale_kernel(void *out, const uint8_t *in, size_t count, const fl_scaling *scaling);

typedef struct fl_kernels {
    /* The weighted sum of `taps` rows of `size` bytes that lie `stride` apart. */
    void (*resize_down)(uint8_t *out, const uint8_t *in, size_t stride, const int16_t *weights,
                        size_t taps, size_t size);
    /* Pixel x is the weighted sum of groups * FL_TAP_GROUP pixels from starts[x]. `pixels` is a
     * multiple of FL_PIXEL_BLOCK. */
    void (*resize_across)(uint8_t *out, const uint8_t *in, const int32_t *starts,
                          const int16_t *weights, size_t groups, size_t pixels);
    /* The first `channels` channels, each to a row of its own, `stride` apart. */
    void (*split_channels)(uint8_t *out, size_t stride, const uint8_t *in, size_t channels,
                           size_t pixels);
    /* The first `channels` channels, side by side. */
    void (*pack_channels)(uint8_t *out, const uint8_t *in, size_t channels, size_t pixels);
    /* Four rows become the four channels of one. */
    void (*merge_channels)(uint8_t *out, const uint8_t *const in[4], size_t pixels);
    /* Rows of Y, Cb and Cr become rows of red, green and blue, `stride` apart. They may be the same
     * rows if `pixels` is a multiple of 32. */
    void (*convert_colour)(uint8_t *out, size_t stride, const uint8_t *const in[3],
                           const fl_colour_matrix *matrix, size_t pixels);
    fl_scale_kernel *scale_to_float32, *scale_to_float16, *scale_to_bfloat16;
    /* The scale kernels may write past the cache. Call this before another thread reads. */
    void (*finish_stores)(void);
} fl_kernels;

enum { FL_TIER_AVX2 = 1, FL_TIER_NEON = 2, FL_TIER_AVX512 = 4 };

/* The tiers that this CPU has. */
unsigned fl_cpu_tiers(void);
/* Plain C, overwritten by each of `tiers`. */
fl_kernels fl_kernels_for(unsigned tiers);
/* The best for this CPU; plain C if FEEDLINE_CPU=plain. */
unsigned fl_best_tiers(void);
const fl_kernels *fl_best_kernels(void);

extern const fl_kernels fl_kernels_plain;
void fl_kernels_add_avx2(fl_kernels *kernels);
void fl_kernels_add_avx512(fl_kernels *kernels);
void fl_kernels_add_neon(fl_kernels *kernels);
