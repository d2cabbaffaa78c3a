/* The vector tiers' source of the kernels in stripes.h. A tier's file defines these names, and then
 * includes this one:
 *
 *   TIER(name)        The name with the tier's suffix.
 *   reals, PARTS      A vector of doubles, and how many such vectors make up a stripe's row.
 *   lesser(a, b)      a < b ? a : b, in each lane.
 *   greater(a, b)     a > b ? a : b, in each lane.
 *   filled(a, b)      isnan(a) ? b : a, in each lane.
 *   load_row(out, cells, width)     Converts cells. Returns true if any is a long number.
 *   store_row(out, values, width)   Stores floats. Returns true if any is infinite. */
#pragma once

#include <string.h>

#include "kernels/tables/stripes.h"

#define EACH_PART _Pragma("GCC unroll 4") for (size_t part = 0; part < PARTS; part++)

static inline reals part_of(const double *lanes, size_t part) {
    reals some;
    memcpy(&some, lanes + part * (FL_STRIPE_WIDTH / PARTS), sizeof some);
    return some;
}

static inline __attribute__((always_inline)) uint64_t
transform_rows(float *out, size_t stride, fl_stripe stripe, const fl_stripe_arithmetic *how) {
    uint64_t unfinished = 0;
    for (size_t row = 0; row < stripe.count; row++) {
        reals values[PARTS];
        bool has_long_number = load_row(values, stripe.rows[row] + stripe.first, stripe.width);
        EACH_PART {
            reals value = filled(values[part], part_of(how->fill, part));
            value = (value - part_of(how->origin, part)) / part_of(how->unit, part) +
                    part_of(how->offset, part);
            values[part] =
                lesser(part_of(how->highest, part), greater(part_of(how->lowest, part), value));
        }
        bool has_infinity = store_row(out + row * stride, values, stripe.width);
        unfinished |= (uint64_t)(has_long_number | has_infinity) << row;
    }
    return unfinished;
}

static uint64_t TIER(transform_stripe)(float *out, size_t stride, fl_stripe stripe,
                                       const fl_stripe_arithmetic *arithmetic) {
    /* A whole stripe gets a loop of its own, which needs no masks. */
    fl_stripe whole = {stripe.rows, stripe.count, stripe.first, FL_STRIPE_WIDTH};
    return stripe.width == FL_STRIPE_WIDTH ? transform_rows(out, stride, whole, arithmetic)
                                           : transform_rows(out, stride, stripe, arithmetic);
}

static inline void measure_part(fl_stripe_moments *out, reals (*values)[PARTS], size_t count,
                                size_t part) {
    reals origin = values[0][part], lowest = origin, highest = origin;
    reals sums[FL_PARTIAL_SUMS] = {0}, squares[FL_PARTIAL_SUMS] = {0};
    for (size_t row = 0; row < count; row += FL_PARTIAL_SUMS) {
        reals a = values[row][part], b = values[row + 1][part];
        reals c = values[row + 2][part], d = values[row + 3][part];
        sums[0] += a - origin;
        sums[1] += b - origin;
        sums[2] += c - origin;
        sums[3] += d - origin;
        lowest = lesser(lowest, lesser(lesser(a, b), lesser(c, d)));
        highest = greater(highest, greater(greater(a, b), greater(c, d)));
    }
    reals mean = origin + (sums[0] + sums[1] + (sums[2] + sums[3])) / (double)count;
    for (size_t row = 0; row < count; row += FL_PARTIAL_SUMS) {
#pragma GCC unroll 4
        for (size_t i = 0; i < FL_PARTIAL_SUMS; i++)
            squares[i] += (values[row + i][part] - mean) * (values[row + i][part] - mean);
    }
    reals total = squares[0] + squares[1] + squares[2] + squares[3];
    size_t lane = part * (FL_STRIPE_WIDTH / PARTS);
    memcpy(out->mean + lane, &mean, sizeof mean);
    memcpy(out->squares + lane, &total, sizeof total);
    memcpy(out->lowest + lane, &lowest, sizeof lowest);
    memcpy(out->highest + lane, &highest, sizeof highest);
}

static void TIER(measure_stripe)(fl_stripe_moments *out, fl_stripe stripe) {
    reals values[FL_STRIPE_ROWS][PARTS];
    load_row(values[0], stripe.rows[0] + stripe.first, stripe.width);
    for (size_t row = 1; row < stripe.count; row++)
        load_row(values[row], stripe.rows[row] + stripe.first, stripe.width);
    for (size_t part = 0; part < PARTS; part++)
        measure_part(out, values, stripe.count, part);
}

const fl_stripe_kernels TIER(fl_stripe_kernels) = {TIER(transform_stripe), TIER(measure_stripe)};
