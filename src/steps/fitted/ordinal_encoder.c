/* OrdinalEncoder replaces each category with its number, in lists too. A null row stays null,
 * unless the user has given a number for missing values. */
#include "base/numbers.h"
#include "steps/fitted/categories.h"
#include "steps/fitted/ids.h"

typedef struct ordinal_encoder {
    fl_encoder base;
    fl_numbers unknown, missing; /* the number for such values, or empty if none was given */
} ordinal_encoder;

static fl_status configure(fl_step *step, fl_arguments *arguments, fl_error *error) {
    static const fl_number_rule rule = {"a whole number", FL_OPTIONAL | FL_COUNT_OF(1), -0x1p53,
                                        0x1p53, true};
    static const char *const ways[] = {"error", "use_encoded_value"};
    ordinal_encoder *self = (ordinal_encoder *)step;
    FL_TRY(fl_encoder_configure(&self->base, arguments, error));
    FL_TRY(fl_argument_numbers(arguments, "unknown_value", &rule, &self->unknown, error));
    FL_TRY(fl_argument_numbers(arguments, "encoded_missing_value", &rule, &self->missing, error));
    int way = self->unknown.count;
    FL_TRY(fl_argument_choice(arguments, "handle_unknown", (fl_names){ways, FL_COUNT(ways)}, &way,
                              error));
    return way == self->unknown.count
               ? FL_OK
               : FL_REFUSE(error,
                           "handle_unknown=\"use_encoded_value\" and unknown_value go together");
}

static const char *objection(const fl_fitted *step, const fl_type *type) {
    return type->ndim <= 1 && type->dtype <= FL_TEXT ? NULL : "text or numbers, single or in lists";
}

static fl_status bind_column(const fl_fitted *step, const void *state, fl_type *type,
                             fl_error *error) {
    *type = fl_ids_type(type, ((const ordinal_encoder *)step)->missing.count == 0);
    return FL_OK;
}

static fl_status find_id(const fl_fitted *step, const fl_column_work *work, fl_bytes key,
                         int64_t *id, fl_error *error) {
    const ordinal_encoder *self = (const ordinal_encoder *)step;
    FL_TRY(fl_categories_find(work, key, id, error));
    if (*id == FL_UNSEEN_CATEGORY && self->unknown.count == 0)
        return fl_categories_refuse(
            key, "categories; give such values an id with unknown_value=", error);
    if (*id == FL_NULL_CATEGORY && self->missing.count == 0)
        return FL_FAIL(error, FL_ERROR_DATA,
                       "its list has a null; give nulls an id with encoded_missing_value=");
    if (*id < 0)
        *id = (int64_t)(*id == FL_NULL_CATEGORY ? &self->missing : &self->unknown)->values[0];
    return FL_OK;
}

static fl_status run_column(const fl_fitted *step, fl_column_work *work, fl_error *error) {
    return fl_ids_run(step, work, find_id, error);
}

const fl_fitted_class fl_ordinal_encoder_class = {
    .base = {FL_COLUMNWISE_STEP("OrdinalEncoder", ordinal_encoder), .configure = configure},
    FL_ENCODER_FUNCTIONS,
    .takes_lists = true,
    .objection = objection,
    .bind_column = bind_column,
    .run_column = run_column,
};
