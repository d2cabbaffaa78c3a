/* Reads the keyword arguments of a step or a source from a JSON object.
 *
 * Each fl_argument_* function removes its argument from the object, so that an unknown argument is
 * left over and can be refused by name. An argument that is absent or null leaves `out` as it was,
 * so the caller sets the default first. */
#pragma once

#include "base/text.h"

typedef struct fl_arguments {
    struct json_t *remaining;
    const char *owner;      /* optional; names what takes the arguments, in messages */
    bool has_escaped_bytes; /* true if the strings are escaped as raw_bytes.h describes */
    fl_vector lent;         /* of fl_strings; owns the strings that callers have borrowed */
} fl_arguments;

/* Parses a step's arguments. `canonical` receives the same object with its keys sorted, and the
 * caller frees it. */
FL_CHECKED fl_status fl_arguments_open(fl_arguments *arguments, const char *json, char **canonical,
                                       fl_error *error);
/* Parses a source's arguments. Their strings may hold bytes that are not UTF-8, as the names of
 * folders and columns may. */
FL_CHECKED fl_status fl_arguments_open_raw(fl_arguments *arguments, const char *json,
                                           const char *owner, fl_error *error);
/* Refuses the first argument that has not been read, if there is any. */
FL_CHECKED fl_status fl_arguments_refuse_unknown(const fl_arguments *arguments, fl_error *error);
/* Frees the arguments, which may also be zeroed. */
void fl_arguments_free(fl_arguments *arguments);
/* Frees the arguments. Returns `status`, unless that is FL_OK and an argument has not been read. */
FL_CHECKED fl_status fl_arguments_close(fl_arguments *arguments, fl_status status, fl_error *error);

/* Returns true if the argument is present, is not null and has not been read yet. */
bool fl_argument_is_given(const fl_arguments *arguments, const char *name);
/* Returns true, and takes the argument, if it is this string. */
bool fl_argument_is_word(fl_arguments *arguments, const char *name, const char *word);

/* ---- Numbers and choices */

/* The values that a list of numbers may have. A single number counts as a list of one. */
typedef struct fl_number_rule {
    const char *expected; /* ends the sentence "NAME must be ..." */
    unsigned counts;      /* bit n is set if the list may have n numbers; bit 0 if it is optional */
    double low, high;
    bool whole;
} fl_number_rule;

#define FL_OPTIONAL 1U
#define FL_COUNT_OF(count) (1U << (count))

typedef struct fl_numbers {
    int count;
    double values[4];
} fl_numbers;

FL_CHECKED fl_status fl_argument_numbers(fl_arguments *arguments, const char *name,
                                         const fl_number_rule *rule, fl_numbers *out,
                                         fl_error *error);
/* Appends one number, or a list of any length but 0, to a vector of doubles. Of the rule's
 * `counts`, only FL_OPTIONAL matters. */
FL_CHECKED fl_status fl_argument_many_numbers(fl_arguments *arguments, const char *name,
                                              const fl_number_rule *rule, fl_vector *out,
                                              fl_error *error);
/* Reads any 64-bit integer exactly. The caller checks the range. */
FL_CHECKED fl_status fl_argument_integer(fl_arguments *arguments, const char *name, int64_t *out,
                                         fl_error *error);
/* Reads any number. JSON has only finite numbers, so the others are the strings "inf", "-inf" and
 * "nan". The caller checks the range. */
FL_CHECKED fl_status fl_argument_real(fl_arguments *arguments, const char *name, double *out,
                                      fl_error *error);
FL_CHECKED fl_status fl_argument_flag(fl_arguments *arguments, const char *name, bool *out,
                                      fl_error *error);
/* Reads a string, and gives its index in `choices`. A negative default makes it required. */
FL_CHECKED fl_status fl_argument_choice(fl_arguments *arguments, const char *name, fl_names choices,
                                        int *out, fl_error *error);
/* Reads the argument `dtype`, which must name a numeric type. */
FL_CHECKED fl_status fl_argument_dtype(fl_arguments *arguments, bool required, fl_dtype *out,
                                       fl_error *error);

/* ---- Strings that the caller owns */

/* Appends a list of strings to `out`. */
FL_CHECKED fl_status fl_argument_names(fl_arguments *arguments, const char *name, fl_strings *out,
                                       bool *is_given, fl_error *error);

/* ---- Strings that the caller borrows until fl_arguments_close */

FL_CHECKED fl_status fl_argument_text(fl_arguments *arguments, const char *name, const char **out,
                                      fl_error *error);
/* Reads a list of strings. If the list is given, `out->items` is not NULL, even if it is empty. */
FL_CHECKED fl_status fl_argument_list(fl_arguments *arguments, const char *name, fl_names *out,
                                      fl_error *error);
/* Reads an object whose values are strings, in the order in which it was written. */
FL_CHECKED fl_status fl_argument_mapping(fl_arguments *arguments, const char *name, fl_names *keys,
                                         fl_names *values, fl_error *error);

/* ---- Any value */

/* Returns the argument's JSON value, or NULL. Removing the argument drops a reference to the value,
 * so use this only if the arguments are a shallow copy of an object that outlives them. */
const struct json_t *fl_argument_json(fl_arguments *arguments, const char *name);
