/* The kernels that resize and convert rows of pixels, and the choice of instruction set.
 *
 * A "level" is one 8-bit channel value. An interleaved pixel is always four levels, RGBA, whatever
 * channels the image had. A "tier" is an instruction set, such as AVX2. Each kernel has a plain C
 * reference, and every tier gives the same bits as the reference.
 *
 * Kernels allocate nothing and keep no state, so any thread may call them. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    FL_PIXEL_BYTES = 4,
    FL_WEIGHT_BITS = 14, /* The weights of one output pixel add up to 1 << FL_WEIGHT_BITS. */
    FL_PIXEL_BLOCK = 8,  /* resize_across makes this many pixels at once. */
    FL_TAP_GROUP = 4,    /* resize_across takes this many taps of each pixel at once. */
    FL_SCALING_PERIOD = 24,
    FL_CACHE_LINE = 64,
};

/* Returns the index at which resize_across expects the weight of one tap of one output pixel. */
static inline size_t fl_weight_index(size_t pixel, size_t tap, size_t groups) {
    size_t block = pixel / FL_PIXEL_BLOCK * groups + tap / FL_TAP_GROUP;
    return (block * FL_PIXEL_BLOCK + pixel % FL_PIXEL_BLOCK) * FL_TAP_GROUP + tap % FL_TAP_GROUP;
}

enum { FL_STRETCH_BLOCK = 32, FL_STRETCH_GROUP = 8, FL_STRETCH_WINDOW = 16 };

/* The taps of FL_STRETCH_BLOCK output levels that each blend two input levels. Each group of
 * FL_STRETCH_GROUP outputs takes its inputs from one window of FL_STRETCH_WINDOW levels. */
typedef struct fl_stretch_block {
    int32_t windows[FL_STRETCH_BLOCK / FL_STRETCH_GROUP]; /* Where each group's window starts. */
    uint8_t pairs[FL_STRETCH_BLOCK][2]; /* The two inputs' places in their window. */
    int16_t weights[FL_STRETCH_BLOCK];  /* The second input's. The first input has the rest. */
} fl_stretch_block;

/* Converts levels to floats. Level i becomes (level / 255 - mean[i % period]) / deviation[i %
 * period], where the period is FL_SCALING_PERIOD. Each step is rounded to float, as in torchvision.
 * The period is a multiple of 1, 3 and 4 channels, and of a vector of 8 floats. */
typedef struct fl_scaling {
    bool to_unit_range; /* If false, the level is not divided by 255. */
    float mean[FL_SCALING_PERIOD];
    float deviation[FL_SCALING_PERIOD];
} fl_scaling;

/* Converts Y, Cb and Cr to RGB in fixed point. `luma` has 14 fractional bits, and the other factors
 * have 13. */
typedef struct fl_colour_matrix {
    int16_t black; /* The value of Y for black: 0 in full range, or 16 in limited range. */
    int16_t luma, red_from_cr, green_from_cb, green_from_cr, blue_from_cb;
} fl_colour_matrix;

/* A fixed-point coordinate has FL_RAY_BITS fractional bits. The highest of those are its phase. */
enum { FL_RAY_BITS = 32, FL_PHASE_BITS = 10, FL_PHASES = 1 << FL_PHASE_BITS };

/* A line through an image. Point i lies at start + i * step, and each array holds x and then y. */
typedef struct fl_fixed_ray {
    int64_t start[2], step[2];
} fl_fixed_ray;

/* The weights of four neighbouring pixels, for each phase of a point that lies between the middle
 * two. The positive weights of a phase must add up to less than 1.9 whole weights. */
typedef struct fl_phase_table {
    int16_t weights[FL_PHASES][FL_TAP_GROUP];
} fl_phase_table;

static inline const int16_t *fl_phase_weights(const fl_phase_table *table, int64_t coordinate) {
    return table->weights[(uint32_t)coordinate >> (FL_RAY_BITS - FL_PHASE_BITS)];
}

/* A square of 4 x 4 pixels, and the weights of its columns and of its rows. */
typedef struct fl_square {
    const uint8_t *corner;
    const int16_t *across, *down;
} fl_square;

/* Returns the square whose top left pixel holds the ray's first point, and advances the ray. */
static inline fl_square fl_next_square(fl_fixed_ray *ray, const uint8_t *pixels, size_t stride,
                                       const fl_phase_table *table) {
    int64_t x = ray->start[0], y = ray->start[1];
    ray->start[0] += ray->step[0];
    ray->start[1] += ray->step[1];
    return (fl_square){pixels + (size_t)(y >> FL_RAY_BITS) * stride +
                           (x >> FL_RAY_BITS) * FL_PIXEL_BYTES,
                       fl_phase_weights(table, x), fl_phase_weights(table, y)};
}

/* The weighted sum of a square's row loses this many bits, so that it fits in 16 bits. */
enum { FL_SQUARE_ROW_SHIFT = 8, FL_SQUARE_SHIFT = 2 * FL_WEIGHT_BITS - FL_SQUARE_ROW_SHIFT };

typedef void fl_scale_kernel(void *out, const uint8_t *in, size_t count, const fl_scaling *scaling);

typedef struct fl_kernels {
    /* Resizes vertically. Writes the weighted sum of `taps` rows, which have `size` bytes each and
     * lie `stride` bytes apart. */
    void (*resize_down)(uint8_t *out, const uint8_t *in, size_t stride, const int16_t *weights,
                        size_t taps, size_t size);
    /* Resizes horizontally. Output pixel x is the weighted sum of groups * FL_TAP_GROUP input
     * pixels, beginning at starts[x]. `pixels` must be a multiple of FL_PIXEL_BLOCK. */
    void (*resize_across)(uint8_t *out, const uint8_t *in, const int32_t *starts,
                          const int16_t *weights, size_t groups, size_t pixels);
    /* Resizes one row of a plane horizontally, with the result that resize_across would give. It
     * is several times as fast, but takes only the two taps that enlarging needs. */
    void (*stretch_across)(uint8_t *out, const uint8_t *in, const fl_stretch_block *blocks,
                           size_t block_count);
    /* Warps one row. Each output pixel is the weighted sum of the ray's next square, rounded down.
     * The input's rows are `stride` bytes apart. */
    void (*sample_squares)(uint8_t *out, const uint8_t *in, size_t stride, fl_fixed_ray ray,
                           const fl_phase_table *table, size_t pixels);
    /* Copies each of the first `channels` channels to its own row. The rows are `stride` bytes
     * apart. */
    void (*split_channels)(uint8_t *out, size_t stride, const uint8_t *in, size_t channels,
                           size_t pixels);
    /* Keeps the first `channels` channels of each pixel, still interleaved. */
    void (*pack_channels)(uint8_t *out, const uint8_t *in, size_t channels, size_t pixels);
    /* Interleaves four rows as the four channels of one row. */
    void (*merge_channels)(uint8_t *out, const uint8_t *const in[4], size_t pixels);
    /* Converts rows of Y, Cb and Cr to rows of red, green and blue that are `stride` bytes apart.
     * The conversion may be in place if `pixels` is a multiple of 32. */
    void (*convert_colour)(uint8_t *out, size_t stride, const uint8_t *const in[3],
                           const fl_colour_matrix *matrix, size_t pixels);
    fl_scale_kernel *scale_to_float32, *scale_to_float16, *scale_to_bfloat16;
    /* Copies whole cache lines to `out`, which must be the start of a line. The input's lines lie
     * `step` bytes apart, so a step of 0 repeats one line. */
    void (*copy_past_cache)(uint8_t *out, const uint8_t *in, size_t step, size_t lines);
    /* That kernel and the scale kernels may use non-temporal stores, which bypass the cache. Call
     * this before another thread reads their output. */
    void (*finish_stores)(void);
} fl_kernels;

enum { FL_TIER_AVX2 = 1, FL_TIER_NEON = 2, FL_TIER_AVX512 = 4, FL_TIER_SSE2 = 8 };

/* Returns the mask of tiers that both this CPU and this build support. */
unsigned fl_cpu_tiers(void);
/* Returns the plain C kernels, overwritten by those of each tier in the mask `tiers`. */
fl_kernels fl_kernels_for(unsigned tiers);
/* These return the tiers and the kernels in use, which are the best for this CPU. If the
 * environment has FEEDLINE_CPU=plain, they are plain C, and SSE2 on x86-64, where every CPU has it.
 * The choice is made once for the process. */
unsigned fl_best_tiers(void);
const fl_kernels *fl_best_kernels(void);

extern const fl_kernels fl_kernels_plain;
void fl_kernels_add_sse2(fl_kernels *kernels);
void fl_kernels_add_avx2(fl_kernels *kernels);
void fl_kernels_add_avx512(fl_kernels *kernels);
void fl_kernels_add_neon(fl_kernels *kernels);
