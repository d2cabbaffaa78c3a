/* The kernels that adjust colours and warp images.
 *
 * They are written once, in augment_loops.h, in a form that compilers vectorise. Each tier (see
 * kernels.h) compiles them for its own vectors, and Arm uses the plain build. Every tier gives the
 * same bits. Results are rounded down to whole levels, as in torchvision. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* RGBA pixels surrounded by a border of the fill colour. The border is one pixel wide at the left
 * and the top, and two pixels wide at the right and the bottom. */
typedef struct fl_bordered {
    const uint32_t *corner; /* The top left pixel of the border. */
    int32_t width, height;  /* The size of the image without the border. */
} fl_bordered;

/* The pixels that the border adds to each dimension, and a full turn in shift_hue's units. */
enum { FL_BORDER_PIXELS = 3, FL_HUE_TURN = 6 << 12 };

/* A line through the source image. Pixel i of the output row is sampled at (x + i * step_x, y + i *
 * step_y). */
typedef struct fl_ray {
    float x, y, step_x, step_y;
} fl_ray;

typedef void fl_warp_kernel(uint32_t *out, const fl_bordered *in, const fl_ray *ray, size_t pixels);

typedef struct fl_augment_kernels {
    /* Replaces each level with level * gain + offset, clamped to [0, 255]. */
    void (*scale_levels)(uint8_t *levels, size_t count, float gain, float offset);
    /* Inverts the levels at or above `threshold`, and then keeps only the bits in `mask`. This
     * serves to solarise and to posterise. */
    void (*fold_levels)(uint8_t *levels, size_t count, int threshold, uint8_t mask);
    /* Adds `amount`, which is at most 128, to each level below 128. */
    void (*lift_dark_levels)(uint8_t *levels, size_t count, uint8_t amount);
    /* Finds the lowest level and the highest, in that order. */
    void (*find_extremes)(const uint8_t *levels, size_t count, uint8_t extremes[2]);
    /* In the next six kernels, the green and blue planes follow `red` at steps of `stride` bytes.
     * sum_greys returns the sum of the pixels' grey levels. */
    uint64_t (*sum_greys)(const uint8_t *red, size_t stride, size_t count);
    /* A factor of 0 gives grey, and 1 changes nothing. */
    void (*saturate)(uint8_t *red, size_t stride, size_t count, float factor);
    /* These are the same as the two above, but with Pillow's grey, which is rounded to nearest. */
    uint64_t (*sum_lumas)(const uint8_t *red, size_t stride, size_t count);
    void (*saturate_from_luma)(uint8_t *red, size_t stride, size_t count, float factor);
    /* Rotates the hue by `shift`, which is at most half of FL_HUE_TURN in either direction. */
    void (*shift_hue)(uint8_t *red, size_t stride, size_t count, int16_t shift);
    /* The same through Pillow's HSV, whose three parts are bytes. `shift` is added to the hue. */
    void (*shift_hsv_hue)(uint8_t *red, size_t stride, size_t count, uint8_t shift);
    /* Also reads the eight neighbours of each level, in rows `stride` bytes apart. A factor of 0
     * blurs, and 1 changes nothing. */
    void (*sharpen)(uint8_t *out, const uint8_t *in, size_t stride, size_t count, float factor);
    fl_warp_kernel *warp_nearest, *warp_bilinear;
    /* Writes the weighted sum of four rows. The weights have FL_WEIGHT_BITS fractional bits. */
    void (*weigh_four)(uint8_t *out, const uint8_t *const rows[4], const int16_t weights[4],
                       size_t count);
    /* These write first * share + second * (1 - share). Levels are rounded to nearest. */
    void (*mix_levels)(uint8_t *out, const uint8_t *first, const uint8_t *second, size_t count,
                       float share);
    void (*mix_floats)(float *out, const float *first, const float *second, size_t count,
                       float share);
} fl_augment_kernels;

/* Returns the kernels of the best tier in the mask `tiers`, or the plain C kernels. */
fl_augment_kernels fl_augment_kernels_for(unsigned tiers);
const fl_augment_kernels *fl_best_augment_kernels(void);

extern const fl_augment_kernels fl_augment_kernels_plain, fl_augment_kernels_avx2,
    fl_augment_kernels_avx512;
