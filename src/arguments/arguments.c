#include "arguments/arguments.h"

#include <math.h>
#include <stdlib.h>

#include "base/json.h"
#include "base/numbers.h"
#include "base/text.h"

fl_status fl_arguments_open(fl_arguments *arguments, const char *json, char **canonical,
                            fl_error *error) {
    json_error_t problem;
    json_t *root;
    FL_TRY(fl_json_parse(fl_bytes_of(json), JSON_REJECT_DUPLICATES, &root, &problem, error));
    if (!json_is_object(root)) {
        fl_error_set(error, FL_ERROR_ARGUMENT,
                     "the arguments must be a JSON object with finite numbers, not %s", json);
        json_decref(root);
        return FL_ERROR_ARGUMENT;
    }
    *canonical = fl_json_write(root, JSON_SORT_KEYS | JSON_COMPACT);
    if (!*canonical) {
        json_decref(root);
        return FL_OUT_OF_MEMORY(error);
    }
    arguments->remaining = root;
    return FL_OK;
}

fl_status fl_arguments_close(fl_arguments *arguments, fl_status status, fl_error *error) {
    void *unknown = json_object_iter(arguments->remaining);
    if (status == FL_OK && unknown)
        status = FL_REFUSE(error, "it has no argument \"%s\"", json_object_iter_key(unknown));
    json_decref(arguments->remaining);
    return status;
}

/* NULL if it is absent or null. */
static json_t *find(const fl_arguments *arguments, const char *name) {
    json_t *value = json_object_get(arguments->remaining, name);
    return json_is_null(value) ? NULL : value;
}

static fl_status take(fl_arguments *arguments, const char *name, bool valid, const char *expected,
                      fl_error *error) {
    if (valid) {
        json_object_del(arguments->remaining, name);
        return FL_OK;
    }
    char *given = fl_json_write(find(arguments, name), JSON_ENCODE_ANY | JSON_REAL_PRECISION(15));
    fl_error_set(error, FL_ERROR_ARGUMENT, "%s must be %s%s%s", name, expected,
                 given ? ", not " : "", given ? given : "");
    free(given);
    return FL_ERROR_ARGUMENT;
}

static bool read_numbers(json_t *value, const fl_number_rule *rule, fl_numbers *out) {
    size_t count = json_is_array(value) ? json_array_size(value) : 1;
    if (count == 0 || count > FL_COUNT(out->values) || !(rule->counts & FL_COUNT_OF(count)))
        return false;
    out->count = (int)count;
    for (size_t i = 0; i < count; i++) {
        json_t *item = json_is_array(value) ? json_array_get(value, i) : value;
        double number = out->values[i] = json_number_value(item);
        if (!json_is_number(item) || number < rule->low || number > rule->high ||
            (rule->whole && number != floor(number)))
            return false;
    }
    return true;
}

fl_status fl_argument_numbers(fl_arguments *arguments, const char *name, const fl_number_rule *rule,
                              fl_numbers *out, fl_error *error) {
    json_t *value = find(arguments, name);
    bool valid = value ? read_numbers(value, rule, out) : (rule->counts & FL_OPTIONAL) != 0;
    return take(arguments, name, valid, rule->expected, error);
}

fl_status fl_argument_flag(fl_arguments *arguments, const char *name, bool *out, fl_error *error) {
    json_t *value = find(arguments, name);
    if (value)
        *out = json_is_true(value);
    return take(arguments, name, !value || json_is_boolean(value), "true or false", error);
}

fl_status fl_argument_choice(fl_arguments *arguments, const char *name, fl_names choices, int *out,
                             fl_error *error) {
    json_t *value = find(arguments, name);
    if (value)
        *out = json_is_string(value) ? (int)fl_names_find(choices, json_string_value(value)) : -1;
    fl_vector expected = {0};
    for (size_t i = 0; i < choices.count && *out < 0; i++)
        fl_vector_print(&expected, "%s\"%s\"", i == 0 ? "one of " : ", ", choices.items[i]);
    fl_status status =
        take(arguments, name, *out >= 0, expected.data ? expected.data : "another", error);
    fl_vector_free(&expected);
    return status;
}

fl_status fl_argument_dtype(fl_arguments *arguments, bool required, fl_dtype *out,
                            fl_error *error) {
    const char *names[FL_FLOAT64 + 1];
    for (int i = 0; i <= FL_FLOAT64; i++)
        names[i] = fl_dtype_name((fl_dtype)i);
    int dtype = required ? -1 : (int)*out;
    FL_TRY(
        fl_argument_choice(arguments, "dtype", (fl_names){names, FL_FLOAT64 + 1}, &dtype, error));
    *out = (fl_dtype)dtype;
    return FL_OK;
}

fl_status fl_argument_names(fl_arguments *arguments, const char *name, fl_strings *out,
                            bool *is_given, fl_error *error) {
    const json_t *list = find(arguments, name);
    bool valid = !list || json_is_array(list);
    *is_given = list != NULL;
    for (size_t i = 0; valid && i < json_array_size(list); i++) {
        const char *item = json_string_value(json_array_get(list, i));
        valid = item != NULL;
        FL_TRY(fl_strings_add(out, item ? item : "", error));
    }
    return take(arguments, name, valid, "a list of names", error);
}

const json_t *fl_argument_json(fl_arguments *arguments, const char *name) {
    const json_t *value = find(arguments, name);
    json_object_del(arguments->remaining, name);
    return value;
}
