/* LabelEncoder replaces each label with its index among the classes. Those classes become the
 * dataset's classes. */
#include "steps/fitted/categories.h"
#include "table/formula.h"

typedef struct label_encoder {
    fl_encoder base;
    const json_t *classes; /* borrowed from the options; NULL if the classes are learnt */
} label_encoder;

static fl_status configure(fl_step *step, fl_arguments *arguments, fl_error *error) {
    label_encoder *self = (label_encoder *)step;
    const char *column = json_string_value(fl_argument_json(arguments, "column"));
    self->classes = fl_argument_json(arguments, "classes");
    if (!column)
        return FL_REFUSE(error, "column must be the name of one column");
    if (self->classes && json_array_size(self->classes) == 0)
        return FL_REFUSE(error, "classes must be a list of one or more strings or numbers");
    self->base.base.names_columns = true;
    return fl_strings_add(&self->base.base.named, column, error);
}

static unsigned needs(const fl_fitted *step) {
    return ((const label_encoder *)step)->classes ? 0 : FL_NEEDS_TALLY;
}

static fl_status learn(const fl_fitted *step, const fl_type *type, fl_summary *summary,
                       json_t *entry, fl_error *error) {
    const json_t *classes = ((const label_encoder *)step)->classes;
    return classes ? fl_entry_set(entry, "categories", json_incref((json_t *)classes), error)
                   : fl_encoder_learn(step, type, summary, entry, error);
}

static fl_status recall(fl_fitted *step, const json_t *entry, void *state, fl_error *error) {
    FL_TRY(fl_encoder_recall(step, entry, state, error));
    const json_t *classes = json_object_get(entry, "categories");
    for (size_t i = 0; i < json_array_size(classes); i++) {
        const char *text = json_string_value(json_array_get(classes, i));
        fl_label number = fl_key_label(fl_tally_key(&((fl_categories *)state)->keys, (int64_t)i));
        FL_TRY(fl_strings_add(&step->base.classes, text ? text : number.text, error));
    }
    return FL_OK;
}

static fl_status bind_column(const fl_fitted *step, const void *state, fl_type *type,
                             fl_error *error) {
    *type = (fl_type){.dtype = FL_INT64};
    return FL_OK;
}

static fl_status run_column(const fl_fitted *step, fl_column_work *work, fl_error *error) {
    for (; work->done < work->slots.count; work->done++) {
        fl_key_room room;
        fl_bytes key = fl_key_at(work->in, work->slots.items[work->done], &room);
        int64_t label;
        FL_TRY(fl_categories_find(work, key, &label, error));
        if (label == FL_NULL_CATEGORY)
            return FL_FAIL(error, FL_ERROR_DATA,
                           "the label is missing; leave such rows out with take, or "
                           "put SimpleImputer first");
        if (label == FL_UNSEEN_CATEGORY)
            return fl_categories_refuse(key, "classes", error);
        *(int64_t *)fl_column_slot(work->out, work->slots.items[work->done]) = label;
    }
    return FL_OK;
}

static bool amend_formula(const fl_step *step, int input, fl_formula *formula) {
    const fl_categories *classes = fl_fitted_state((const fl_fitted *)step, (size_t)input);
    return !fl_categories_have_infrequent(classes) && fl_formula_look_up(formula, &classes->keys);
}

const fl_fitted_class fl_label_encoder_class = {
    .base = {FL_COLUMNWISE_STEP("LabelEncoder", label_encoder), .configure = configure,
             .amend_formula = amend_formula},
    .encodes_label = true,
    .state_size = sizeof(fl_categories),
    .objection = fl_encoder_objection,
    .suits = fl_encoder_suits,
    .needs = needs,
    .learn = learn,
    .recall = recall,
    .forget = fl_encoder_forget,
    .bind_column = bind_column,
    .run_column = run_column,
};
