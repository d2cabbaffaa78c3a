/* The columns of read_json, and how a parsed row fills them. */
#pragma once

#include "column/nested.h"
#include "formats/json/fields.h"
#include "sources/lines/internal.h"

/* A column's values lie at the end of a path of fields. Each step of the path leads to a member of
 * an object, or to the items of a list. */
typedef struct fl_json_column {
    size_t first_step; /* within the source's `steps` */
    int step_count, lists;
    /* The dtype of the values at the path's end. FL_NESTED leaves each as the row has it. */
    fl_dtype dtype;
    fl_time time;
    int64_t usual_shape[FL_MAX_DIMS]; /* as fl_nested_store takes it */
} fl_json_column;

/* The user's arguments. */
typedef struct fl_json_wishes {
    fl_strings columns; /* empty if all are wanted */
    fl_strings typed_columns, dtypes;
} fl_json_wishes;

typedef struct fl_json_source {
    fl_lines_source lines;
    fl_json_wishes wishes;
    fl_json_fields fields;
    fl_vector columns; /* of fl_json_column, indexed like the schema */
    fl_vector steps;   /* of int; the numbers of fields */
} fl_json_source;

/* ---- json_columns.c */

FL_CHECKED fl_status fl_json_check_wishes(const fl_json_wishes *wishes, fl_error *error);
/* Merges the pieces' fields, and sets the columns, the schema and the costs. */
FL_CHECKED fl_status fl_json_choose_columns(fl_json_source *self, bool warns, fl_error *error);
/* Returns the dtype that holds all of a field's values. It is FL_NESTED for lists, for objects, and
 * for values of several kinds. */
fl_dtype fl_json_field_dtype(const fl_json_field *field);
/* Returns true if all of a field's values, nulls aside, are objects whose keys are all known. */
bool fl_json_field_is_struct(const fl_json_field *field);

/* ---- json_values.c */

/* What one call of `decode` works with. Start from a zeroed struct with the first two fields set.
 */
typedef struct fl_json_decoder {
    const fl_json_source *source;
    fl_json_parser parser;
    struct fl_field_visit *visits; /* one for each field */
    int64_t clock, row_began;
    fl_vector items, missing; /* of the list that is being written */
    fl_nested_builder builder;
} fl_json_decoder;

FL_CHECKED fl_status fl_json_decoder_parse(fl_json_decoder *self, fl_bytes row, fl_error *error);
/* Gives the parsed row's value in a column of single strings. A null has no data. The string is
 * valid until the next row is parsed. */
FL_CHECKED fl_status fl_json_decoder_string(fl_json_decoder *self, int column, fl_bytes *out,
                                            fl_error *error);
/* Writes the parsed row's value in any other column. */
FL_CHECKED fl_status fl_json_decoder_write(fl_json_decoder *self, int column, fl_column *to,
                                           int64_t slot, fl_error *error);
void fl_json_decoder_free(fl_json_decoder *self);
