#include "io/web/headers.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/environment.h"
#include "base/hash.h"
#include "base/json.h"
#include "base/numbers.h"

#define DIGITS "0123456789"
#define VARIABLE_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_" DIGITS
#define NAME_LETTERS VARIABLE_LETTERS "!#$%&'*+-.^`|~"

/* Stands for a credential in saved arguments. */
#define WITHHELD "$(withheld)"

/* ---- Templates */

/* The next piece of a template: some text, or the name of a variable. */
typedef struct piece {
    const char *start;
    size_t length;
    bool is_variable;
} piece;

/* `at` must not be at the template's end. A "$" that begins no variable is text. */
static piece take_piece(const char **at) {
    const char *text = *at;
    if (text[0] == '$') {
        bool has_braces = text[1] == '{';
        const char *name = text + 1 + has_braces;
        size_t length = strspn(name, DIGITS) > 0 ? 0 : strspn(name, VARIABLE_LETTERS);
        if (length > 0 && (!has_braces || name[length] == '}')) {
            *at = name + length + has_braces;
            return (piece){name, length, true};
        }
    }
    size_t length = text[0] == '$' ? 1 : strcspn(text, "$");
    *at += text[0] == '$' && text[1] == '$' ? 2 : length;
    return (piece){text, length};
}

static bool has_variable(const char *template) {
    while (*template)
        if (take_piece(&template).is_variable)
            return true;
    return false;
}

static bool is_credential(const char *name) {
    static const char *const words[] = {"auth",   "cookie", "credential", "jwt", "key",
                                        "pass",   "secret", "session",    "sig", "token",
                                        "access", "bearer", "assertion"};
    for (size_t i = 0; i < FL_COUNT(words); i++)
        if (strcasestr(name, words[i]))
            return true;
    return false;
}

/* ---- Reading and saving */

static fl_status check_header(const char *name, const char *value, fl_error *error) {
    /* With one of these, the bytes that arrive would not be those that were asked for. */
    static const char *const reserved[] = {"Range", "If-Range", "Accept-Encoding", "Content-Length",
                                           "Transfer-Encoding"};
    /* The name is not quoted, because a whole header with its secret may have been put there. */
    if (!*name || name[strspn(name, NAME_LETTERS)] != '\0')
        return FL_REFUSE(error, "a header's name must be one word such as \"X-Api-Key\", without a "
                                "colon or a space");
    for (size_t i = 0; i < FL_COUNT(reserved); i++)
        if (strcasecmp(name, reserved[i]) == 0)
            return FL_REFUSE(error, "headers cannot set %s, which Feedline controls", name);
    if (!fl_is_header_value(value))
        return FL_REFUSE(error,
                         "the value of the header %s has a line break or another control character",
                         name);
    return FL_OK;
}

fl_status fl_headers_read(fl_arguments *arguments, fl_header_templates *out, fl_error *error) {
    fl_status status = fl_argument_mapping(arguments, "headers", &out->names, &out->values, error);
    /* The usual message would quote the values. */
    if (status == FL_ERROR_ARGUMENT)
        return FL_REFUSE(error, "headers must map names to strings");
    FL_TRY(status);
    for (size_t i = 0; i < out->names.count; i++)
        FL_TRY(check_header(out->names.items[i], out->values.items[i], error));
    return FL_OK;
}

static bool spells_out_secret(const fl_header_templates *templates, size_t index) {
    const char *value = templates->values.items[index];
    return is_credential(templates->names.items[index]) && *value && !has_variable(value);
}

static fl_status withhold(const char *name, char **json, fl_error *error) {
    json_t *arguments;
    json_error_t problem;
    FL_TRY(fl_json_parse(fl_bytes_of(*json), 0, &arguments, &problem, error));
    if (!arguments)
        return FL_REFUSE(error, "headers must be UTF-8");
    bool replaced = json_object_set_new(json_object_get(arguments, "headers"), name,
                                        json_string(WITHHELD)) == 0;
    char *text = replaced ? fl_json_write(arguments, JSON_COMPACT) : NULL;
    json_decref(arguments);
    if (!text)
        return FL_OUT_OF_MEMORY(error);
    free(*json);
    *json = text;
    return FL_OK;
}

fl_status fl_headers_withhold_secrets(const fl_header_templates *templates, char **json,
                                      fl_error *error) {
    for (size_t i = 0; i < templates->names.count; i++)
        if (spells_out_secret(templates, i))
            FL_TRY(withhold(templates->names.items[i], json, error));
    return FL_OK;
}

/* ---- Filling in. A failure here is no row's fault, so it is an FL_ERROR_IO. */

static fl_status add_variable(const char *header, piece variable, fl_vector *out, fl_error *error) {
    fl_label name;
    snprintf(name.text, sizeof name.text, "%.*s", (int)variable.length, variable.start);
    const char *value = fl_environment(name.text);
    if (!value)
        return FL_FAIL(error, FL_ERROR_IO,
                       "the header %s needs the environment variable %s, which is not set in this "
                       "process; for a dollar sign, write $$",
                       header, name.text);
    if (!fl_is_header_value(value))
        return FL_FAIL(
            error, FL_ERROR_IO,
            "the environment variable %s, for the header %s, has a line break or another "
            "control character",
            name.text, header);
    fl_vector_add(out, value, strlen(value));
    return FL_OK;
}

static fl_status fill(const char *header, const char *template, fl_vector *out, fl_error *error) {
    if (strcmp(template, WITHHELD) == 0)
        return FL_FAIL(
            error, FL_ERROR_IO,
            "the value of the header %s is a secret, so it was left out when the storage "
            "was pickled; put it in an environment variable, and give \"$NAME\" instead",
            header);
    fl_vector_add(out, "", 0);
    while (*template) {
        piece next = take_piece(&template);
        if (next.is_variable)
            FL_TRY(add_variable(header, next, out, error));
        else
            fl_vector_add(out, next.start, next.length);
    }
    return fl_vector_check(out, error);
}

fl_status fl_headers_fill(const fl_header_templates *templates, fl_filled_headers *out,
                          fl_error *error) {
    for (size_t i = 0; i < templates->names.count; i++) {
        const char *name = templates->names.items[i];
        fl_vector value = {0};
        fl_status status = fill(name, templates->values.items[i], &value, error);
        if (status == FL_OK)
            status = fl_strings_add(&out->values, value.data, error);
        fl_vector_free(&value);
        FL_TRY(status);
        fl_http_header header = {name, fl_strings_view(&out->values).items[i]};
        fl_vector_add(&out->headers, &header, sizeof header);
    }
    return fl_vector_check(&out->headers, error);
}

void fl_filled_headers_free(fl_filled_headers *filled) {
    fl_vector_free(&filled->headers);
    fl_strings_free(&filled->values);
}

uint64_t fl_headers_hash(const fl_header_templates *templates) {
    uint64_t hash = 0;
    for (size_t i = 0; i < templates->names.count; i++) {
        const char *name = templates->names.items[i], *template = templates->values.items[i];
        fl_vector value = {0};
        bool is_filled = !is_credential(name) && fill(name, template, &value, NULL) == FL_OK;
        hash += fl_hash_text(fl_hash_text(0, name), is_filled ? value.data : template);
        fl_vector_free(&value);
    }
    return hash;
}
