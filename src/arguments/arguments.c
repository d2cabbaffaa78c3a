#include "arguments/arguments.h"

#include <math.h>
#include <stdlib.h>

#include "arguments/raw_bytes.h"
#include "base/json.h"
#include "base/numbers.h"
#include "base/text.h"

/* `text` is what is parsed, and `shown` is what a message quotes. */
static fl_status parse_object(fl_bytes text, const char *shown, json_t **out, fl_error *error) {
    json_error_t problem;
    FL_TRY(fl_json_parse(text, JSON_REJECT_DUPLICATES, out, &problem, error));
    if (json_is_object(*out))
        return FL_OK;
    json_decref(*out);
    return FL_REFUSE(error, "the arguments must be a JSON object with finite numbers, not %s",
                     shown);
}

fl_status fl_arguments_open(fl_arguments *arguments, const char *json, char **canonical,
                            fl_error *error) {
    json_t *root;
    FL_TRY(parse_object(fl_bytes_of(json), json, &root, error));
    *canonical = fl_json_write(root, JSON_SORT_KEYS | JSON_COMPACT);
    if (!*canonical) {
        json_decref(root);
        return FL_OUT_OF_MEMORY(error);
    }
    *arguments = (fl_arguments){.remaining = root};
    return FL_OK;
}

fl_status fl_arguments_open_raw(fl_arguments *arguments, const char *json, const char *owner,
                                fl_error *error) {
    *arguments = (fl_arguments){.owner = owner, .has_escaped_bytes = true};
    fl_vector escaped = {0};
    fl_raw_bytes_escape(json, &escaped);
    fl_status status = fl_vector_check(&escaped, error);
    if (status == FL_OK)
        status = parse_object((fl_bytes){escaped.data, escaped.size}, json, &arguments->remaining,
                              error);
    fl_vector_free(&escaped);
    return status;
}

fl_status fl_arguments_refuse_unknown(const fl_arguments *arguments, fl_error *error) {
    void *unknown = json_object_iter(arguments->remaining);
    if (!unknown)
        return FL_OK;
    return FL_REFUSE(error, "%s has no argument \"%s\"", arguments->owner ? arguments->owner : "it",
                     json_object_iter_key(unknown));
}

void fl_arguments_free(fl_arguments *arguments) {
    json_decref(arguments->remaining);
    for (size_t i = 0; i < FL_VECTOR_COUNT(&arguments->lent, fl_strings); i++)
        fl_strings_free((fl_strings *)arguments->lent.data + i);
    fl_vector_free(&arguments->lent);
}

fl_status fl_arguments_close(fl_arguments *arguments, fl_status status, fl_error *error) {
    if (status == FL_OK)
        status = fl_arguments_refuse_unknown(arguments, error);
    fl_arguments_free(arguments);
    return status;
}

/* Returns NULL if the argument is absent or null. */
static json_t *find(const fl_arguments *arguments, const char *name) {
    json_t *value = json_object_get(arguments->remaining, name);
    return json_is_null(value) ? NULL : value;
}

bool fl_argument_is_given(const fl_arguments *arguments, const char *name) {
    return find(arguments, name) != NULL;
}

bool fl_argument_is_word(fl_arguments *arguments, const char *name, const char *word) {
    const char *text = json_string_value(find(arguments, name));
    return text && strcmp(text, word) == 0 && json_object_del(arguments->remaining, name) == 0;
}

/* Removes the argument if it is valid, and refuses it otherwise. */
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

static bool follows_rule(const json_t *item, const fl_number_rule *rule) {
    double number = json_number_value(item);
    return json_is_number(item) && number >= rule->low && number <= rule->high &&
           (!rule->whole || number == floor(number));
}

static bool read_numbers(json_t *value, const fl_number_rule *rule, fl_numbers *out) {
    size_t count = json_is_array(value) ? json_array_size(value) : 1;
    if (count == 0 || count > FL_COUNT(out->values) || !(rule->counts & FL_COUNT_OF(count)))
        return false;
    out->count = (int)count;
    for (size_t i = 0; i < count; i++) {
        json_t *item = json_is_array(value) ? json_array_get(value, i) : value;
        out->values[i] = json_number_value(item);
        if (!follows_rule(item, rule))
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

fl_status fl_argument_many_numbers(fl_arguments *arguments, const char *name,
                                   const fl_number_rule *rule, fl_vector *out, fl_error *error) {
    const json_t *value = find(arguments, name);
    size_t count = json_is_array(value) ? json_array_size(value) : value != NULL;
    bool valid = value ? count > 0 : (rule->counts & FL_OPTIONAL) != 0;
    for (size_t i = 0; valid && i < count; i++) {
        const json_t *item = json_is_array(value) ? json_array_get(value, i) : value;
        valid = follows_rule(item, rule);
        fl_vector_add(out, &(double){json_number_value(item)}, sizeof(double));
    }
    FL_TRY(fl_vector_check(out, error));
    return take(arguments, name, valid, rule->expected, error);
}

fl_status fl_argument_integer(fl_arguments *arguments, const char *name, int64_t *out,
                              fl_error *error) {
    const json_t *value = find(arguments, name);
    if (json_is_integer(value))
        *out = json_integer_value(value);
    return take(arguments, name, !value || json_is_integer(value), "a whole number", error);
}

fl_status fl_argument_real(fl_arguments *arguments, const char *name, double *out,
                           fl_error *error) {
    static const char *const words[] = {"inf", "-inf", "nan"};
    static const double meanings[] = {INFINITY, -INFINITY, NAN};
    const json_t *value = find(arguments, name);
    const char *text = json_string_value(value);
    int64_t word = text ? fl_names_find((fl_names){words, FL_COUNT(words)}, text) : -1;
    bool is_number = word >= 0 || json_is_number(value);
    if (is_number)
        *out = word >= 0 ? meanings[word] : json_number_value(value);
    return take(arguments, name, !value || is_number, "a number", error);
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

static fl_status copy_string(const fl_arguments *arguments, const char *parsed, fl_strings *out,
                             fl_error *error) {
    FL_TRY(fl_strings_add(out, parsed, error));
    fl_names copies = fl_strings_view(out);
    if (arguments->has_escaped_bytes)
        fl_raw_bytes_restore((char *)copies.items[copies.count - 1]);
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
        FL_TRY(copy_string(arguments, item ? item : "", out, error));
    }
    return take(arguments, name, valid, "a list of names", error);
}

/* Hands `strings` over to the arguments, which free them on closing, and lends them to `out`. If
 * `status` is a failure, frees the strings instead. */
static fl_status lend(fl_arguments *arguments, fl_strings *strings, fl_status status, fl_names *out,
                      fl_error *error) {
    static const char *const empty[1];
    if (status == FL_OK) {
        fl_vector_add(&arguments->lent, strings, sizeof *strings);
        status = fl_vector_check(&arguments->lent, error);
    }
    if (status != FL_OK) {
        fl_strings_free(strings);
        return status;
    }
    *out = fl_strings_view(strings);
    out->items = out->items ? out->items : empty;
    return FL_OK;
}

fl_status fl_argument_text(fl_arguments *arguments, const char *name, const char **out,
                           fl_error *error) {
    const json_t *value = find(arguments, name);
    if (json_is_string(value)) {
        fl_strings copy = {0};
        fl_status status = copy_string(arguments, json_string_value(value), &copy, error);
        fl_names lent;
        FL_TRY(lend(arguments, &copy, status, &lent, error));
        *out = lent.items[0];
    }
    return take(arguments, name, !value || json_is_string(value), "a string", error);
}

fl_status fl_argument_list(fl_arguments *arguments, const char *name, fl_names *out,
                           fl_error *error) {
    fl_strings copies = {0};
    bool is_given;
    fl_status status = fl_argument_names(arguments, name, &copies, &is_given, error);
    return is_given ? lend(arguments, &copies, status, out, error) : status;
}

fl_status fl_argument_mapping(fl_arguments *arguments, const char *name, fl_names *keys,
                              fl_names *values, fl_error *error) {
    json_t *object = find(arguments, name);
    bool valid = !object || json_is_object(object);
    fl_strings key_copies = {0}, value_copies = {0};
    fl_status status = FL_OK;
    for (void *entry = json_object_iter(object); entry && valid && status == FL_OK;
         entry = json_object_iter_next(object, entry)) {
        const char *value = json_string_value(json_object_iter_value(entry));
        valid = value != NULL;
        status = copy_string(arguments, json_object_iter_key(entry), &key_copies, error);
        if (status == FL_OK && valid)
            status = copy_string(arguments, value, &value_copies, error);
    }
    if (object) {
        status = lend(arguments, &key_copies, status, keys, error);
        FL_TRY(lend(arguments, &value_copies, status, values, error));
    }
    return take(arguments, name, valid, "an object whose values are strings", error);
}

const json_t *fl_argument_json(fl_arguments *arguments, const char *name) {
    const json_t *value = find(arguments, name);
    json_object_del(arguments->remaining, name);
    return value;
}
