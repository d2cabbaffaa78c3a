/* A step's keyword arguments, from a JSON object. Each function takes its argument out, so that
 * any left over can be refused by name. One that is absent or null leaves the default in place. */
#pragma once

#include "base/text.h"

typedef struct fl_arguments {
    struct json_t *remaining;
} fl_arguments;

/* `canonical` gets the same object with its keys sorted. */
FL_CHECKED fl_status fl_arguments_open(fl_arguments *arguments, const char *json, char **canonical,
                                       fl_error *error);
/* Returns `status`, unless that is FL_OK and an argument is left over. */
FL_CHECKED fl_status fl_arguments_close(fl_arguments *arguments, fl_status status, fl_error *error);

/* What an argument of numbers may be. A single number counts as a list of one. */
typedef struct fl_number_rule {
    const char *expected; /* ends the sentence "NAME must be ..." */
    unsigned counts;      /* bit n is set if it may have n numbers; bit 0 if it may be absent */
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
FL_CHECKED fl_status fl_argument_flag(fl_arguments *arguments, const char *name, bool *out,
                                      fl_error *error);
/* The index of one of `choices`. It is required if `out` is negative. */
FL_CHECKED fl_status fl_argument_choice(fl_arguments *arguments, const char *name, fl_names choices,
                                        int *out, fl_error *error);
/* The argument `dtype`, which names a type of number. */
FL_CHECKED fl_status fl_argument_dtype(fl_arguments *arguments, bool required, fl_dtype *out,
                                       fl_error *error);
FL_CHECKED fl_status fl_argument_names(fl_arguments *arguments, const char *name, fl_strings *out,
                                       bool *is_given, fl_error *error);
/* As it is, or NULL. Only for arguments that are a shallow copy of an object which lives on. */
const struct json_t *fl_argument_json(fl_arguments *arguments, const char *name);
