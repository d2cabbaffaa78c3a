#include <math.h>

#include "steps/fitted/fitted.h"

static int64_t take_logarithms(const fl_fitted *step, const void *state, double *out,
                               const double *in, int64_t count, int64_t first, int64_t stride,
                               fl_error *error) {
    for (int64_t i = 0; i < count; i++) {
        if (in[i] <= -1) {
            fl_error_set(error, FL_ERROR_DATA, "%.15g is not above -1, so it has no log(1 + x)",
                         in[i]);
            return i;
        }
        out[i] = log1p(in[i]);
    }
    return count;
}

static fl_status run_column(const fl_fitted *step, fl_column_work *work, fl_error *error) {
    return fl_reals_run(step, work, take_logarithms, error);
}

const fl_fitted_class fl_log1p_class = {
    .base = {FL_COLUMNWISE_STEP("Log1p", fl_fitted)},
    .objection = fl_reals_objection,
    .suits = fl_reals_suit,
    .bind_column = fl_reals_bind,
    .run_column = run_column,
};
