#include "kernels/tables/stripes.h"

static uint64_t transform_stripe_plain(float *out, size_t stride, fl_stripe stripe,
                                       const fl_stripe_arithmetic *arithmetic) {
    uint64_t unfinished = 0;
    for (size_t lane = 0; lane < stripe.width; lane++) {
        fl_arithmetic how = fl_arithmetic_of_lane(arithmetic, lane);
        for (size_t row = 0; row < stripe.count; row++) {
            fl_cell cell = stripe.rows[row][stripe.first + lane];
            float result = (float)fl_arithmetic_apply(how, fl_cell_decimal(cell));
            out[row * stride + lane] = result;
            unfinished |= (uint64_t)(fl_cell_is_long_number(cell) || isinf(result)) << row;
        }
    }
    return unfinished;
}

static void measure_stripe_plain(fl_stripe_moments *out, fl_stripe stripe) {
    for (size_t lane = 0; lane < stripe.width; lane++) {
        double values[FL_STRIPE_ROWS], sums[FL_PARTIAL_SUMS] = {0}, squares[FL_PARTIAL_SUMS] = {0};
        double origin = fl_cell_decimal(stripe.rows[0][stripe.first + lane]);
        double lowest = origin, highest = origin;
        for (size_t row = 0; row < stripe.count; row++) {
            double value = values[row] = fl_cell_decimal(stripe.rows[row][stripe.first + lane]);
            sums[row % FL_PARTIAL_SUMS] += value - origin;
            lowest = lowest < value ? lowest : value;
            highest = highest > value ? highest : value;
        }
        double mean = origin + (sums[0] + sums[1] + (sums[2] + sums[3])) / (double)stripe.count;
        for (size_t row = 0; row < stripe.count; row++)
            squares[row % FL_PARTIAL_SUMS] += (values[row] - mean) * (values[row] - mean);
        out->mean[lane] = mean;
        out->squares[lane] = squares[0] + squares[1] + squares[2] + squares[3];
        out->lowest[lane] = lowest;
        out->highest[lane] = highest;
    }
}

const fl_stripe_kernels fl_stripe_kernels_plain = {transform_stripe_plain, measure_stripe_plain};
