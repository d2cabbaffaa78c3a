/* The kernels that compute with a table's cells where they lie, without first copying them into
 * columns. A stripe is a few neighbouring cells in each row. Each cell of a stripe has a vector
 * lane of its own, so every column sees the same operations in the same order as in scalar code.
 *
 * A cell that is not a short number counts as NaN. Each kernel has a plain C reference, and every
 * other tier (see kernels.h) gives the same bits. */
#pragma once

#include <stddef.h>

#include "kernels/tables/cell.h"

enum {
    FL_STRIPE_WIDTH = 8,
    FL_STRIPE_ROWS = 256,
    FL_PARTIAL_SUMS = 4, /* Row n is added to partial sum number n % FL_PARTIAL_SUMS. */
};

typedef struct fl_stripe {
    const fl_cell *const *rows;
    size_t count;        /* The number of rows. */
    size_t first, width; /* The stripe's cells in each row. No other cell is read. */
} fl_stripe;

/* Turns x into (x - origin) / unit + offset, clipped to the range from `lowest` to `highest`.
 * Before that, a NaN is replaced by `fill`. */
typedef struct fl_arithmetic {
    double fill, origin, unit, offset, lowest, highest;
} fl_arithmetic;

/* The arithmetic that changes no number. Adding +0 would turn -0 into +0, so it adds -0. */
#define FL_NO_ARITHMETIC ((fl_arithmetic){NAN, 0, 1, -0.0, -INFINITY, INFINITY})

static inline double fl_arithmetic_apply(fl_arithmetic how, double value) {
    value = isnan(value) && !isnan(how.fill) ? how.fill : value;
    value = (value - how.origin) / how.unit + how.offset;
    return value < how.lowest ? how.lowest : (value > how.highest ? how.highest : value);
}

/* An fl_arithmetic for each cell of a stripe. */
typedef struct fl_stripe_arithmetic {
    double fill[FL_STRIPE_WIDTH], origin[FL_STRIPE_WIDTH], unit[FL_STRIPE_WIDTH];
    double offset[FL_STRIPE_WIDTH], lowest[FL_STRIPE_WIDTH], highest[FL_STRIPE_WIDTH];
} fl_stripe_arithmetic;

static inline fl_arithmetic fl_arithmetic_of_lane(const fl_stripe_arithmetic *all, size_t lane) {
    return (fl_arithmetic){all->fill[lane],   all->origin[lane], all->unit[lane],
                           all->offset[lane], all->lowest[lane], all->highest[lane]};
}

static inline void fl_arithmetic_set_lane(fl_stripe_arithmetic *all, size_t lane,
                                          fl_arithmetic how) {
    all->fill[lane] = how.fill;
    all->origin[lane] = how.origin;
    all->unit[lane] = how.unit;
    all->offset[lane] = how.offset;
    all->lowest[lane] = how.lowest;
    all->highest[lane] = how.highest;
}

/* The statistics of each column of a stripe. `squares` is the sum of the squared distances from the
 * mean. If a column has a NaN, its mean is NaN and its other statistics mean nothing. */
typedef struct fl_stripe_moments {
    double mean[FL_STRIPE_WIDTH], squares[FL_STRIPE_WIDTH];
    double lowest[FL_STRIPE_WIDTH], highest[FL_STRIPE_WIDTH];
} fl_stripe_moments;

typedef struct fl_stripe_kernels {
    /* Applies the arithmetic to at most 64 rows, and writes row n's results at out + n * stride.
     * Returns a mask of the rows that have a long number or an infinite result. The caller must
     * compute those rows again. */
    uint64_t (*transform)(float *out, size_t stride, fl_stripe stripe,
                          const fl_stripe_arithmetic *arithmetic);
    /* Measures at most FL_STRIPE_ROWS rows, whose number must be a multiple of FL_PARTIAL_SUMS. */
    void (*measure)(fl_stripe_moments *out, fl_stripe stripe);
} fl_stripe_kernels;

/* Returns the kernels of the best tier in the mask `tiers`. */
const fl_stripe_kernels *fl_stripe_kernels_for(unsigned tiers);

extern const fl_stripe_kernels fl_stripe_kernels_plain, fl_stripe_kernels_avx2,
    fl_stripe_kernels_avx512, fl_stripe_kernels_neon;
