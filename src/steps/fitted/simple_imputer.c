/* SimpleImputer replaces a column's nulls and NaNs with one value. A column of integers stays
 * integer if that value is an integer. */
#include <math.h>
#include <stdlib.h>

#include "base/numbers.h"
#include "steps/fitted/fitted.h"
#include "table/formula.h"

enum { MEAN, MEDIAN, MOST_FREQUENT, CONSTANT };

typedef struct imputer {
    fl_fitted base;
    int strategy;
    const json_t *constant; /* borrowed from the options; NULL for the default */
} imputer;

typedef struct filling {
    fl_dtype dtype;  /* text, int64, uint64 or float64 */
    int64_t integer; /* for uint64, its bits */
    double real;
    fl_vector text;
} filling;

static fl_status configure(fl_step *step, fl_arguments *arguments, fl_error *error) {
    static const char *const strategies[] = {"mean", "median", "most_frequent", "constant"};
    imputer *self = (imputer *)step;
    FL_TRY(fl_argument_choice(arguments, "strategy", (fl_names){strategies, FL_COUNT(strategies)},
                              &self->strategy, error));
    self->constant = fl_argument_json(arguments, "fill_value");
    fl_key_room room;
    if (self->constant && !fl_key_from_json(self->constant, &room).data)
        return FL_REFUSE(error, "fill_value must be a number or a string");
    if (self->constant && self->strategy != CONSTANT)
        return FL_REFUSE(error, "fill_value goes with strategy=\"constant\"");
    return FL_OK;
}

static const char *objection(const fl_fitted *step, const fl_type *type) {
    const imputer *self = (const imputer *)step;
    bool takes_text =
        self->strategy >= MOST_FREQUENT && (!self->constant || json_is_string(self->constant));
    if (type->ndim == 0 &&
        (fl_dtype_is_number(type->dtype) || (type->dtype == FL_TEXT && takes_text)))
        return NULL;
    return takes_text ? "one number or text in each row" : "one number in each row";
}

static bool suits(const fl_fitted *step, const fl_type *type) {
    const imputer *self = (const imputer *)step;
    return json_is_string(self->constant)
               ? type->dtype == FL_TEXT
               : type->dtype != FL_BOOL || self->strategy >= MOST_FREQUENT;
}

static unsigned needs(const fl_fitted *step) {
    static const unsigned by_strategy[] = {FL_NEEDS_MOMENTS, FL_NEEDS_VALUES, FL_NEEDS_TALLY, 0};
    const imputer *self = (const imputer *)step;
    return by_strategy[self->strategy];
}

/* Returns the most frequent value. The lowest value wins a tie. */
static json_t *most_frequent(const fl_tally *tally, fl_dtype dtype) {
    int64_t *order = fl_tally_sort(tally, dtype != FL_TEXT);
    if (!order)
        return NULL;
    int64_t best = order[0];
    for (int64_t i = 1; i < fl_tally_size(tally); i++)
        best = fl_tally_times(tally, order[i]) > fl_tally_times(tally, best) ? order[i] : best;
    free(order);
    return fl_key_to_json(fl_tally_key(tally, best), dtype);
}

static fl_status learn(const fl_fitted *step, const fl_type *type, fl_summary *summary,
                       json_t *entry, fl_error *error) {
    const imputer *self = (const imputer *)step;
    bool is_text = type && type->dtype == FL_TEXT;
    bool has_values =
        fl_summary_moments(summary, 0).count > 0 || fl_tally_size(&summary->tally) > 0;
    json_t *value;
    if (self->constant && type && json_is_string(self->constant) && !is_text)
        return FL_REFUSE(error, "fill_value is a string, but the column is %s",
                         fl_type_label(type).text);
    if (self->constant)
        value = json_incref((json_t *)self->constant);
    else if (self->strategy == CONSTANT || !summary->has_seen_rows)
        value = is_text ? json_string("missing_value")
                        : (self->strategy < MOST_FREQUENT ? json_real(0) : json_integer(0));
    else if (!has_values)
        return FL_FAIL(error, FL_ERROR_DATA,
                       "it has nothing but nulls; drop it, or use strategy=\"constant\"");
    else if (self->strategy == MOST_FREQUENT)
        value = most_frequent(&summary->tally, type ? type->dtype : FL_FLOAT64);
    else
        value = json_real(self->strategy == MEAN ? fl_summary_moments(summary, 0).mean
                                                 : fl_summary_median(summary));
    /* Round the value as the column will, because later steps may learn from it. */
    if (type && type->dtype == FL_FLOAT32 && json_is_real(value))
        json_real_set(value, (float)json_real_value(value));
    bool is_digits = type && type->dtype == FL_UINT64 && json_is_string(value);
    FL_TRY(fl_entry_set(entry, "value", value, error));
    /* An integer of 2^63 or more is stored as a string, which must not be taken for text. */
    return is_digits ? fl_entry_set(entry, "dtype", json_string("uint64"), error) : FL_OK;
}

static fl_status recall(fl_fitted *step, const json_t *entry, void *state, fl_error *error) {
    filling *fill = state;
    const json_t *value = json_object_get(entry, "value");
    if (json_is_string(value) && json_object_get(entry, "dtype")) {
        uint64_t whole = strtoull(json_string_value(value), NULL, 10);
        *fill = (filling){.dtype = FL_UINT64, .integer = (int64_t)whole, .real = (double)whole};
        return FL_OK;
    }
    if (json_is_string(value)) {
        fill->dtype = FL_TEXT;
        fl_vector_add(&fill->text, json_string_value(value), json_string_length(value));
        return fl_vector_check(&fill->text, error);
    }
    if (!json_is_number(value) && !json_is_boolean(value))
        return FL_DAMAGED_ENTRY(error, "value");
    bool is_real = json_is_real(value) || ((const imputer *)step)->strategy < MOST_FREQUENT;
    fill->dtype = is_real ? FL_FLOAT64 : FL_INT64;
    fill->integer = json_is_true(value) ? 1 : json_integer_value(value);
    fill->real = json_is_true(value) ? 1 : json_number_value(value);
    return FL_OK;
}

static void forget(void *state) { fl_vector_free(&((filling *)state)->text); }

static fl_array value_of(const filling *fill) {
    if (fill->dtype == FL_TEXT)
        return (fl_array){FL_TEXT, .data = fill->text.data, .size = fill->text.size};
    const void *number = fill->dtype == FL_FLOAT64 ? (const void *)&fill->real : &fill->integer;
    return (fl_array){fill->dtype, .data = (void *)number, .size = sizeof(int64_t)};
}

static fl_status bind_column(const fl_fitted *step, const void *state, fl_type *type,
                             fl_error *error) {
    const filling *fill = state;
    /* If a request has only nulls in a column of text, that column arrives as float64. */
    if (type->dtype == FL_TEXT ? fill->dtype != FL_TEXT
                               : fill->dtype == FL_TEXT && type->dtype != FL_FLOAT64)
        return FL_REFUSE(error, "it was not fitted on %s", fl_type_label(type).text);
    type->nullable = false;
    if (fill->dtype == FL_TEXT)
        type->dtype = FL_TEXT;
    else if (fill->dtype == FL_FLOAT64 || fl_dtype_is_float(type->dtype))
        return fl_reals_bind(step, state, type, error);
    else if (fl_cast(&(int64_t){0}, type->dtype, &fill->integer, fill->dtype, 1, true) == 0)
        type->dtype = fill->dtype;
    return FL_OK;
}

static int64_t fill_reals(const fl_fitted *step, const void *state, double *out, const double *in,
                          int64_t count, int64_t first, int64_t stride, fl_error *error) {
    double value = ((const filling *)state)->real;
    for (int64_t i = 0; i < count; i++)
        out[i] = isnan(in[i]) ? value : in[i];
    return count;
}

static fl_status run_column(const fl_fitted *step, fl_column_work *work, fl_error *error) {
    if (fl_dtype_is_float(work->out->type.dtype))
        return fl_reals_run(step, work, fill_reals, error);
    fl_array fill = value_of(work->state);
    for (; work->done < work->slots.count; work->done++) {
        int64_t slot = work->slots.items[work->done];
        fl_array value = fl_column_get(work->in, slot);
        bool is_null =
            !value.data || (value.dtype == FL_FLOAT64 && isnan(*(const double *)value.data));
        if (!is_null && value.dtype == FL_TEXT)
            fl_column_share(work->out, slot, value.owner, value.data, value.size);
        else
            FL_TRY(fl_column_set(work->out, slot, is_null ? &fill : &value, error));
    }
    return FL_OK;
}

static bool amend_formula(const fl_step *step, int input, fl_formula *formula) {
    const filling *fill = fl_fitted_state((const fl_fitted *)step, (size_t)input);
    return fill->dtype != FL_TEXT && fl_formula_fill(formula, fill->real);
}

static fl_status carry(const void *state, fl_summary *summary, fl_error *error) {
    fl_array fill = value_of(state);
    return fl_summary_fill(summary, &fill, error);
}

const fl_fitted_class fl_simple_imputer_class = {
    .base = {FL_COLUMNWISE_STEP("SimpleImputer", imputer), .traits.keeps_time = true,
             .configure = configure, .amend_formula = amend_formula},
    .state_size = sizeof(filling),
    .objection = objection,
    .suits = suits,
    .needs = needs,
    .learn = learn,
    .recall = recall,
    .forget = forget,
    .bind_column = bind_column,
    .run_column = run_column,
    .carry = carry,
};
