/* The kernels that resize and convert wide pixels. They compute in float32.
 *
 * A horizontal resize reads a different run of pixels for each result, which vectors do badly. So
 * FL_BAND_ROWS rows are transposed first. A pixel of all those rows is then one vector, and each
 * row is one "lane" of it.
 *
 * The kernels are written once, in samples_loops.h. Every tier (see kernels.h) gives the same bits.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum { FL_BAND_ROWS = 8 };

/* Result i is the weighted sum of lengths[i] consecutive inputs, from starts[i]. Its weights begin
 * at weights[i * stride], in the order in which the inputs are added. */
typedef struct fl_real_taps {
    size_t count, stride;
    int32_t *starts, *lengths;
    float *weights;
} fl_real_taps;

/* Writes the weighted sum of `taps` rows, which have `count` samples each and lie `stride` bytes
 * apart. The rows need not be aligned. */
typedef void fl_sum_kernel(float *out, const uint8_t *in, ptrdiff_t stride, const float *weights,
                           size_t taps, size_t count);
/* Converts floats to another dtype. For an integer dtype, they must be whole and in range. */
typedef void fl_store_kernel(void *out, const float *in, size_t count);

typedef struct fl_sample_kernels {
    fl_sum_kernel *sum_uint8, *sum_uint16, *sum_float32;
    /* Transposes a matrix whose sides are multiples of FL_BAND_ROWS. The strides count floats. */
    void (*transpose)(float *out, size_t out_stride, const float *in, size_t in_stride, size_t rows,
                      size_t columns);
    /* Resizes FL_BAND_ROWS transposed rows. The pixels of `in` lie `step` floats apart, and the
     * taps are taken from the last to the first if `step` is negative. */
    void (*resize_lanes)(float *out, const float *in, ptrdiff_t step, const fl_real_taps *taps);
    /* Rounds each value to the nearest whole number from 0 to `highest`. */
    void (*round_samples)(float *values, size_t count, int32_t highest);
    /* Replaces each value with (value / range - mean) / deviation. */
    void (*standardise)(float *values, size_t count, float range, float mean, float deviation);
    /* Gives every NaN the same bits. Those of a computed NaN depend on the order of operands. */
    void (*unify_nans)(float *values, size_t count);
    fl_store_kernel *store_uint8, *store_uint16, *store_float16, *store_bfloat16, *store_float32;
} fl_sample_kernels;

/* Returns the kernels of the best tier in the mask `tiers`, or the plain C kernels. */
const fl_sample_kernels *fl_sample_kernels_for(unsigned tiers);

extern const fl_sample_kernels fl_sample_kernels_plain, fl_sample_kernels_avx2;
