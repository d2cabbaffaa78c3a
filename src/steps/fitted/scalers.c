/* StandardScaler and MinMaxScaler. Both turn x into (x - origin) / unit + offset. If a row is an
 * array, each of its items has its own origin and unit. */
#include <float.h>
#include <math.h>
#include <stdlib.h>

#include "steps/fitted/fitted.h"
#include "table/formula.h"

typedef struct scaler {
    fl_fitted base;
    bool with_mean, with_std, clips;
    double low, high; /* MinMaxScaler's range */
} scaler;

typedef struct scaling {
    int64_t items;
    double *origins, *units;
} scaling;

typedef struct pair {
    double first, second;
} pair;

static unsigned needs(const fl_fitted *step) { return FL_NEEDS_MOMENTS; }

/* Stores two statistics in the entry, under `keys`. Each is a list if the rows are arrays, and
 * otherwise a number. */
static fl_status learn_pairs(const fl_type *type, const fl_summary *summary,
                             pair (*pair_of)(fl_moments), const char *const keys[2], json_t *entry,
                             fl_error *error) {
    for (int side = 0; side < 2; side++) {
        json_t *list = json_array();
        for (int64_t i = 0; list && i < fl_shape_bytes(FL_UINT8, type->ndim, type->shape); i++) {
            pair both = pair_of(fl_summary_moments(summary, i));
            if (json_array_append_new(list, json_real(side == 0 ? both.first : both.second)) != 0) {
                json_decref(list);
                list = NULL;
            }
        }
        json_t *value = json_incref(type->ndim == 0 ? json_array_get(list, 0) : list);
        json_decref(list);
        FL_TRY(fl_entry_set(entry, keys[side], value, error));
    }
    return FL_OK;
}

static fl_status recall_pairs(const json_t *entry, const char *const keys[2], scaling *state,
                              fl_error *error) {
    for (int side = 0; side < 2; side++) {
        const json_t *value = json_object_get(entry, keys[side]);
        int64_t items = json_is_array(value) ? (int64_t)json_array_size(value) : 1;
        double *numbers = *(side == 0 ? &state->origins : &state->units) =
            calloc((size_t)items + 1, sizeof *numbers);
        if (!numbers)
            return FL_OUT_OF_MEMORY(error);
        for (int64_t i = 0; i < items; i++) {
            const json_t *item = json_is_array(value) ? json_array_get(value, (size_t)i) : value;
            if (!json_is_number(item))
                return FL_DAMAGED_ENTRY(error, keys[side]);
            numbers[i] = json_number_value(item);
        }
        if (side == 1 && items != state->items)
            return FL_DAMAGED_ENTRY(error, keys[side]);
        state->items = items;
    }
    return FL_OK;
}

static void forget(void *state) {
    free(((scaling *)state)->origins);
    free(((scaling *)state)->units);
}

static fl_status bind_column(const fl_fitted *step, const void *state, fl_type *type,
                             fl_error *error) {
    int64_t items = ((const scaling *)state)->items;
    if (fl_shape_bytes(FL_UINT8, type->ndim, type->shape) != items)
        return FL_REFUSE(error, "it was fitted on %lld numbers in a row, not on %s",
                         (long long)items, fl_type_label(type).text);
    return fl_reals_bind(step, state, type, error);
}

static int64_t scale(const fl_fitted *step, const void *state, double *out, const double *in,
                     int64_t count, int64_t first, int64_t stride, fl_error *error) {
    const scaler *self = (const scaler *)step;
    const double *origins = ((const scaling *)state)->origins + first;
    const double *units = ((const scaling *)state)->units + first;
    double origin = *origins, unit = *units, low = self->low, high = self->high;
    for (int64_t i = 0; stride == 0 && i < count; i++)
        out[i] = (in[i] - origin) / unit + low;
    for (int64_t i = 0; stride != 0 && i < count; i++)
        out[i] = (in[i] - origins[i]) / units[i] + low;
    for (int64_t i = 0; self->clips && i < count; i++)
        out[i] = out[i] < low ? low : (out[i] > high ? high : out[i]);
    return count;
}

static fl_status run_column(const fl_fitted *step, fl_column_work *work, fl_error *error) {
    return fl_reals_run(step, work, scale, error);
}

static bool amend_formula(const fl_step *step, int input, fl_formula *formula) {
    const scaler *self = (const scaler *)step;
    const scaling *how = fl_fitted_state(&self->base, (size_t)input);
    return fl_formula_scale(formula,
                            (fl_arithmetic){.origin = *how->origins,
                                            .unit = *how->units,
                                            .offset = self->low,
                                            .lowest = self->clips ? self->low : -INFINITY,
                                            .highest = self->clips ? self->high : INFINITY});
}

/* ---- StandardScaler */

static const char *const standard_keys[] = {"mean", "scale"};

static fl_status configure_standard(fl_step *step, fl_arguments *arguments, fl_error *error) {
    scaler *self = (scaler *)step;
    self->with_mean = self->with_std = true;
    FL_TRY(fl_argument_flag(arguments, "with_mean", &self->with_mean, error));
    return fl_argument_flag(arguments, "with_std", &self->with_std, error);
}

/* A column counts as constant if rounding could explain its variance. The bound is
 * scikit-learn's. */
static pair mean_and_scale(fl_moments moments) {
    double variance = moments.count > 0 ? moments.squares / moments.count : 0;
    double noise = moments.count * moments.mean * DBL_EPSILON;
    bool is_constant = variance <= moments.count * DBL_EPSILON * variance + noise * noise;
    return (pair){moments.mean, is_constant && isfinite(variance) ? 1 : sqrt(variance)};
}

static fl_status learn_standard(const fl_fitted *step, const fl_type *type, fl_summary *summary,
                                json_t *entry, fl_error *error) {
    return learn_pairs(type, summary, mean_and_scale, standard_keys, entry, error);
}

static fl_status recall_standard(fl_fitted *step, const json_t *entry, void *state,
                                 fl_error *error) {
    const scaler *self = (const scaler *)step;
    scaling *how = state;
    FL_TRY(recall_pairs(entry, standard_keys, how, error));
    for (int64_t i = 0; i < how->items; i++) {
        if (how->units[i] <= 0)
            return FL_DAMAGED_ENTRY(error, "scale");
        how->origins[i] = self->with_mean ? how->origins[i] : 0;
        how->units[i] = self->with_std ? how->units[i] : 1;
    }
    return FL_OK;
}

const fl_fitted_class fl_standard_scaler_class = {
    .base = {FL_COLUMNWISE_STEP("StandardScaler", scaler), .configure = configure_standard,
             .amend_formula = amend_formula},
    .state_size = sizeof(scaling),
    .objection = fl_reals_objection,
    .suits = fl_reals_suit,
    .needs = needs,
    .learn = learn_standard,
    .recall = recall_standard,
    .forget = forget,
    .bind_column = bind_column,
    .run_column = run_column,
};

/* ---- MinMaxScaler */

static const char *const range_keys[] = {"min", "max"};

static fl_status configure_range(fl_step *step, fl_arguments *arguments, fl_error *error) {
    static const fl_number_rule rule = {"two numbers", FL_OPTIONAL | FL_COUNT_OF(2), -DBL_MAX,
                                        DBL_MAX};
    scaler *self = (scaler *)step;
    fl_numbers range = {2, {0, 1}};
    FL_TRY(fl_argument_numbers(arguments, "feature_range", &rule, &range, error));
    self->low = range.values[0];
    self->high = range.values[1];
    if (self->low >= self->high)
        return FL_REFUSE(error, "feature_range must go from a lower number to a higher");
    return fl_argument_flag(arguments, "clip", &self->clips, error);
}

static pair extremes(fl_moments moments) { return (pair){moments.lowest, moments.highest}; }

static fl_status learn_range(const fl_fitted *step, const fl_type *type, fl_summary *summary,
                             json_t *entry, fl_error *error) {
    return learn_pairs(type, summary, extremes, range_keys, entry, error);
}

static fl_status recall_range(fl_fitted *step, const json_t *entry, void *state, fl_error *error) {
    const scaler *self = (const scaler *)step;
    scaling *how = state;
    FL_TRY(recall_pairs(entry, range_keys, how, error));
    for (int64_t i = 0; i < how->items; i++) {
        double spread = how->units[i] - how->origins[i];
        if (spread < 0 || isinf(spread))
            return FL_DAMAGED_ENTRY(error, "max");
        how->units[i] = (spread < 10 * DBL_EPSILON ? 1 : spread) / (self->high - self->low);
    }
    return FL_OK;
}

const fl_fitted_class fl_min_max_scaler_class = {
    .base = {FL_COLUMNWISE_STEP("MinMaxScaler", scaler), .configure = configure_range,
             .amend_formula = amend_formula},
    .state_size = sizeof(scaling),
    .objection = fl_reals_objection,
    .suits = fl_reals_suit,
    .needs = needs,
    .learn = learn_range,
    .recall = recall_range,
    .forget = forget,
    .bind_column = bind_column,
    .run_column = run_column,
};
