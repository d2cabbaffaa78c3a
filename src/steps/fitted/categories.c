#include "steps/fitted/categories.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>

#include "base/numbers.h"
#include "formats/csv/value.h"

/* A request's value may have another type than the column that was fitted on. This looks a float64
 * up as a float32, and text such as "true" as a boolean. Returns -1 if that finds nothing. */
static int64_t find_in_other_form(const fl_column_work *work, fl_bytes key) {
    const fl_tally *keys = &((const fl_categories *)work->state)->keys;
    fl_key_room room;
    if (work->in->type.dtype == FL_FLOAT64) {
        float single = (float)fl_number_in_hand(work);
        return single == truncf(single)
                   ? -1
                   : fl_tally_find(keys, fl_key_of_number(&single, FL_FLOAT32, &room));
    }
    fl_csv_value word =
        work->in->type.dtype == FL_TEXT ? fl_csv_classify(key, '.') : (fl_csv_value){0};
    return word.traits == FL_CSV_BOOL
               ? fl_tally_find(keys, fl_key_of_number(&word.integer, FL_INT64, &room))
               : -1;
}

fl_status fl_categories_find(const fl_column_work *work, fl_bytes key, int64_t *out,
                             fl_error *error) {
    const fl_categories *categories = work->state;
    fl_dtype dtype = work->in->type.dtype;
    *out = key.data ? fl_tally_find(&categories->keys, key) : FL_NULL_CATEGORY;
    if (*out == FL_UNSEEN_CATEGORY && !categories->are_text)
        *out = find_in_other_form(work, key);
    if (*out == FL_UNSEEN_CATEGORY && categories->are_text &&
        (dtype == FL_BOOL || fl_dtype_is_float(dtype)))
        return FL_FAIL(error, FL_ERROR_DATA,
                       "it was fitted on text, but the column is %s; read it as text, with dtypes=",
                       fl_dtype_name(dtype));
    *out = fl_min(*out, categories->frequent);
    return FL_OK;
}

fl_status fl_categories_refuse(fl_bytes key, const char *advice, fl_error *error) {
    return FL_FAIL(error, FL_ERROR_DATA, "\"%s\" is not one of its %s", fl_key_label(key).text,
                   advice);
}

fl_status fl_encoder_configure(fl_encoder *encoder, fl_arguments *arguments, fl_error *error) {
    static const fl_number_rule rule = {"a count, or a share between 0 and 1",
                                        FL_OPTIONAL | FL_COUNT_OF(1), 0, 1e18};
    fl_numbers least = {0};
    FL_TRY(fl_argument_numbers(arguments, "min_frequency", &rule, &least, error));
    encoder->min_frequency = least.values[0];
    return FL_OK;
}

const char *fl_encoder_objection(const fl_fitted *step, const fl_type *type) {
    return type->ndim == 0 && type->dtype <= FL_TEXT ? NULL : "text or one number in each row";
}

bool fl_encoder_suits(const fl_fitted *step, const fl_type *type) {
    return type->dtype == FL_TEXT && type->ndim == 0;
}

unsigned fl_encoder_needs(const fl_fitted *step) { return FL_NEEDS_TALLY; }

static fl_status list_categories(const fl_tally *tally, fl_dtype dtype, double least,
                                 json_t *lists[2], fl_error *error) {
    int64_t *order = fl_tally_sort(tally, dtype != FL_TEXT);
    fl_status status = order ? FL_OK : FL_OUT_OF_MEMORY(error);
    for (int64_t i = 0; status == FL_OK && i < fl_tally_size(tally); i++) {
        fl_bytes key = fl_tally_key(tally, order[i]);
        json_t *list = lists[(double)fl_tally_times(tally, order[i]) < least];
        errno = 0;
        if (json_array_append_new(list, fl_key_to_json(key, dtype)) != 0)
            status = errno == ENOMEM
                         ? FL_OUT_OF_MEMORY(error)
                         : FL_FAIL(error, FL_ERROR_DATA,
                                   "a category must be UTF-8 text or a finite number, not \"%s\"",
                                   fl_key_label(key).text);
    }
    free(order);
    return status;
}

fl_status fl_encoder_learn(const fl_fitted *step, const fl_type *type, fl_summary *summary,
                           json_t *entry, fl_error *error) {
    const fl_tally *tally = &summary->tally;
    if (summary->has_seen_rows && fl_tally_size(tally) == 0)
        return FL_FAIL(error, FL_ERROR_DATA, "it has nothing but nulls");
    double least = ((const fl_encoder *)step)->min_frequency;
    int64_t rows = summary->nulls;
    for (int64_t i = 0; i < fl_tally_size(tally); i++)
        rows += fl_tally_times(tally, i);
    json_t *lists[] = {json_array(), json_array()};
    fl_status status = lists[0] && lists[1]
                           ? list_categories(tally, type->dtype,
                                             least < 1 ? least * (double)rows : least, lists, error)
                           : FL_OUT_OF_MEMORY(error);
    if (status == FL_OK)
        status = fl_entry_set(entry, "categories", json_incref(lists[0]), error);
    if (status == FL_OK && json_array_size(lists[1]) > 0)
        status = fl_entry_set(entry, "infrequent", json_incref(lists[1]), error);
    json_decref(lists[0]);
    json_decref(lists[1]);
    return status;
}

static fl_status add_keys(fl_tally *keys, const json_t *list, fl_error *error) {
    for (size_t i = 0; i < json_array_size(list); i++) {
        fl_key_room room;
        fl_bytes key = fl_key_from_json(json_array_get(list, i), &room);
        if (!key.data)
            return FL_REFUSE(error, "a class or a category must be a string or a number");
        int64_t before = fl_tally_size(keys);
        FL_TRY(fl_tally_add(keys, key, 1, error));
        if (fl_tally_size(keys) == before)
            return FL_REFUSE(error, "\"%s\" is named twice", fl_key_label(key).text);
    }
    return FL_OK;
}

fl_status fl_encoder_recall(fl_fitted *step, const json_t *entry, void *state, fl_error *error) {
    fl_categories *categories = state;
    const json_t *frequent = json_object_get(entry, "categories");
    if (!json_is_array(frequent))
        return FL_DAMAGED_ENTRY(error, "categories");
    FL_TRY(add_keys(&categories->keys, frequent, error));
    categories->are_text = json_is_string(json_array_get(frequent, 0));
    categories->frequent = fl_tally_size(&categories->keys);
    return add_keys(&categories->keys, json_object_get(entry, "infrequent"), error);
}

void fl_encoder_forget(void *state) { fl_tally_free(&((fl_categories *)state)->keys); }
