/* The source of the kernels in samples.h, in a form that compilers vectorise. Each tier's file
 * includes it, and adds its own `transpose` and `store_float16`. */
#pragma once

#include <math.h>

#include "kernels/half.h"
#include "kernels/samples/samples.h"

typedef float lanes
    __attribute__((vector_size(FL_BAND_ROWS * sizeof(float)), aligned(4), may_alias));

/* Each sweep over the sums adds two rows. The first sweep assigns, so a copy keeps the sign of -0.
 */
#define SUM_KERNEL(name, type)                                                                     \
    static void name(float *restrict out, const uint8_t *restrict in, ptrdiff_t stride,            \
                     const float *weights, size_t taps, size_t count) {                            \
        typedef type sample __attribute__((aligned(1), may_alias));                                \
        for (size_t i = 0; taps % 2 == 1 && i < count; i++)                                        \
            out[i] = weights[0] * (float)((const sample *)in)[i];                                  \
        for (size_t tap = taps % 2; tap < taps; tap += 2) {                                        \
            const sample *upper = (const sample *)(in + (ptrdiff_t)tap * stride);                  \
            const sample *lower = (const sample *)(in + (ptrdiff_t)(tap + 1) * stride);            \
            float first = weights[tap], second = weights[tap + 1];                                 \
            if (tap == 0)                                                                          \
                for (size_t i = 0; i < count; i++)                                                 \
                    out[i] = first * (float)upper[i] + second * (float)lower[i];                   \
            else                                                                                   \
                for (size_t i = 0; i < count; i++)                                                 \
                    out[i] = out[i] + first * (float)upper[i] + second * (float)lower[i];          \
        }                                                                                          \
    }

SUM_KERNEL(sum_uint8, uint8_t)
SUM_KERNEL(sum_uint16, uint16_t)
SUM_KERNEL(sum_float32, float)

static void resize_lanes(float *restrict out, const float *restrict in, ptrdiff_t step,
                         const fl_real_taps *taps) {
    fl_real_taps given = *taps;
    for (size_t x = 0; x < given.count; x++, given.weights += given.stride) {
        ptrdiff_t first = step > 0 ? given.starts[x] : 1 - given.starts[x] - given.lengths[x];
        const float *pixel = in + first * step;
        lanes sum = given.weights[0] * *(const lanes *)pixel;
        for (ptrdiff_t tap = 1; tap < given.lengths[x]; tap++)
            sum += given.weights[tap] * *(const lanes *)(pixel + tap * step);
        *(lanes *)(out + x * FL_BAND_ROWS) = sum;
    }
}

static void round_samples(float *values, size_t count, int32_t highest) {
    for (size_t i = 0; i < count; i++) {
        int32_t whole = (int32_t)(values[i] + 0.5F);
        whole = whole < 0 ? 0 : whole;
        values[i] = (float)(whole > highest ? highest : whole);
    }
}

static void standardise(float *values, size_t count, float range, float mean, float deviation) {
    if (range == 1)
        for (size_t i = 0; i < count; i++)
            values[i] = (values[i] - mean) / deviation;
    else
        for (size_t i = 0; i < count; i++)
            values[i] = (values[i] / range - mean) / deviation;
}

static void unify_nans(float *values, size_t count) {
    for (size_t i = 0; i < count; i++)
        values[i] = isnan(values[i]) ? NAN : values[i];
}

static void store_uint8(void *restrict out, const float *restrict in, size_t count) {
    for (size_t i = 0; i < count; i++)
        ((uint8_t *)out)[i] = (uint8_t)(int32_t)in[i];
}

static void store_uint16(void *restrict out, const float *restrict in, size_t count) {
    for (size_t i = 0; i < count; i++)
        ((uint16_t *)out)[i] = (uint16_t)(int32_t)in[i];
}

static void store_bfloat16(void *restrict out, const float *restrict in, size_t count) {
    for (size_t i = 0; i < count; i++)
        ((uint16_t *)out)[i] = fl_bfloat16_from_float(in[i]);
}

static void store_float32(void *out, const float *in, size_t count) {
    memcpy(out, in, count * sizeof *in);
}

#define FL_SAMPLE_LOOPS                                                                            \
    .sum_uint8 = sum_uint8, .sum_uint16 = sum_uint16, .sum_float32 = sum_float32,                  \
    .resize_lanes = resize_lanes, .round_samples = round_samples, .standardise = standardise,      \
    .unify_nans = unify_nans, .store_uint8 = store_uint8, .store_uint16 = store_uint16,            \
    .store_bfloat16 = store_bfloat16, .store_float32 = store_float32
