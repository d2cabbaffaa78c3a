/* Loops that change colours and warp. They are written once, in augment_loops.h, in a form that
 * compilers vectorise, and each tier compiles them for its own vectors. On Arm that is plain C.
 *
 * Levels are rounded down, as torchvision's are. Every tier gives the same bits. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* RGBA pixels in a border, which is one pixel wide at the left and the top, and two elsewhere. */
typedef struct fl_bordered {
    const uint32_t *corner; /* of the border */
    int32_t width, height;  /* within it */
} fl_bordered;

enum { FL_BORDER_PIXELS = 3, FL_HUE_TURN = 6 << 12 };

/* Pixel i of a row is taken from (x + i * step_x, y + i * step_y). */
typedef struct fl_ray {
    float x, y, step_x, step_y;
} fl_ray;

typedef void fl_warp_kernel(uint32_t *out, const fl_bordered *in, const fl_ray *ray, size_t pixels);

typedef struct fl_augment_kernels {
    /* level * gain + offset */
    void (*scale_levels)(uint8_t *levels, size_t count, float gain, float offset);
    /* Inverts the levels from `threshold` up, and then keeps the bits of `mask`. */
    void (*fold_levels)(uint8_t *levels, size_t count, int threshold, uint8_t mask);
    void (*find_extremes)(const uint8_t *levels, size_t count, uint8_t extremes[2]);
    /* These three take the first of three planes that lie `stride` apart. */
    uint64_t (*sum_greys)(const uint8_t *red, size_t stride, size_t count);
    /* 0 gives grey, and 1 changes nothing. */
    void (*saturate)(uint8_t *red, size_t stride, size_t count, float factor);
    /* By up to half of FL_HUE_TURN either way. */
    void (*shift_hue)(uint8_t *red, size_t stride, size_t count, int16_t shift);
    /* Reads the eight neighbours of each level too. 0 blurs, and 1 changes nothing. */
    void (*sharpen)(uint8_t *out, const uint8_t *in, size_t stride, size_t count, float factor);
    fl_warp_kernel *warp_nearest, *warp_bilinear;
} fl_augment_kernels;

/* Plain C, overwritten by each of `tiers`. */
fl_augment_kernels fl_augment_kernels_for(unsigned tiers);
const fl_augment_kernels *fl_best_augment_kernels(void);

extern const fl_augment_kernels fl_augment_kernels_plain, fl_augment_kernels_avx2,
    fl_augment_kernels_avx512;
