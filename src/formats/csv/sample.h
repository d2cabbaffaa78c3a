/* A file's first records, split one way, for working out its dialect. */
#pragma once

#include "formats/csv/csv.h"

typedef struct fl_sample_field {
    fl_bytes text; /* trimmed, and without the quotes around it */
    bool is_quoted, follows_space;
    bool is_null;
    bool is_number; /* with either decimal mark; or true or false */
} fl_sample_field;

typedef struct fl_sample_record {
    const uint8_t *start, *end;
    size_t first_field;
    int count;
    int filled, extent; /* the fields that are not empty, and the fields up to the last of those */
    bool is_broken;     /* something follows a closing quote */
    bool follows_gap;
} fl_sample_record;

/* Start from a zeroed one. Lines without values are left out. */
typedef struct fl_csv_sample {
    fl_csv_dialect dialect;
    fl_vector fields, records;
    int width; /* the usual number of fields */
} fl_csv_sample;

/* `text` is whole records. The sample points into it. */
FL_CHECKED fl_status fl_csv_sample_split(fl_csv_sample *sample, const fl_csv_dialect *dialect,
                                         fl_bytes text, fl_error *error);
void fl_csv_sample_free(fl_csv_sample *sample);

static inline int fl_sample_length(const fl_csv_sample *sample) {
    return (int)FL_VECTOR_COUNT(&sample->records, fl_sample_record);
}

static inline const fl_sample_record *fl_sample_record_at(const fl_csv_sample *sample, int index) {
    return (const fl_sample_record *)sample->records.data + index;
}

static inline const fl_sample_field *fl_sample_fields(const fl_csv_sample *sample, int record) {
    return (const fl_sample_field *)sample->fields.data +
           fl_sample_record_at(sample, record)->first_field;
}

/* ---- csv_header.c */

/* The records that are a title. Spreadsheets pad one to the table's width. */
int fl_csv_count_titles(const fl_csv_sample *sample, bool may_be_padded);

typedef enum fl_first_row {
    FL_FIRST_ROW_IS_NAMES,
    FL_FIRST_ROW_IS_LIKELY_NAMES, /* all is text */
    FL_FIRST_ROW_IS_VALUES,
    FL_FIRST_ROW_IS_LIKELY_VALUES, /* its one number is 0 or a year */
    FL_FIRST_ROW_IS_UNCLEAR,
} fl_first_row;

fl_first_row fl_csv_judge_first_row(const fl_csv_sample *sample, int record);
bool fl_csv_row_has_names(const fl_csv_sample *sample, int record, fl_names names);
/* One for each of `count` fields. `record` is the header, or -1. */
FL_CHECKED fl_status fl_csv_name_fields(const fl_csv_sample *sample, int record, int count,
                                        fl_strings *names, fl_error *error);
