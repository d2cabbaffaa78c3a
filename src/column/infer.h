/* Works out, value by value, the narrowest type that holds all the values of a column. */
#pragma once

#include "column/column.h"

/* Start from a zeroed guess whose dtype is FL_OBJECT, which suits a column of nulls. */
typedef struct fl_type_guess {
    fl_type type; /* Empty lists, missing values and nested values do not shape it. */
    bool any_value, any_missing, any_empty, any_nested;
} fl_type_guess;

/* Widens the guess. Fails if no type holds both this value and the earlier values. */
FL_CHECKED fl_status fl_type_guess_observe(fl_type_guess *guess, const fl_array *value,
                                           fl_error *error);
/* After the last value, widens the type to hold the nested values, if there were any. */
FL_CHECKED fl_status fl_type_guess_admit_nested(fl_type_guess *guess, fl_error *error);
/* Widens a result's type to hold the rows of `input`, a nested column of the same rank. An image
 * keeps its number of channels. */
void fl_type_loosen_like(fl_type *type, const fl_type *input);
