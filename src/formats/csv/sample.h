/* A sample is a file's first records, split under one candidate dialect. The sniffer compares
 * samples to choose the dialect. A sample has at most 200 records, and points into the text instead
 * of copying it. */
#pragma once

#include "formats/csv/csv.h"

typedef struct fl_sample_field {
    fl_bytes text;                 /* trimmed, and without the quotes around it */
    bool is_quoted, follows_space; /* `follows_space`: the field starts with a space */
    bool is_null;                  /* empty, or a usual spelling of a missing value */
    bool is_number;                /* a number under either decimal mark, or true or false */
} fl_sample_field;

typedef struct fl_sample_record {
    const uint8_t *start, *end;
    size_t first_field; /* an index into the sample's `fields` */
    int count;          /* the number of fields */
    /* `filled` counts the fields that are not empty. `extent` counts the fields up to and including
     * the last such field. */
    int filled, extent;
    bool is_broken;   /* some field has text after its closing quote */
    bool follows_gap; /* the line before this record has no values */
} fl_sample_record;

/* A zeroed fl_csv_sample is ready for use. Lines without values are left out of a sample. */
typedef struct fl_csv_sample {
    fl_csv_dialect dialect;
    fl_vector fields, records; /* arrays of fl_sample_field and fl_sample_record */
    int width;                 /* the most common number of fields in a record */
} fl_csv_sample;

/* Splits `text`, replacing the sample's contents. `text` must be whole records, and must outlive
 * the sample. */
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

/* ---- Titles and headers (header.c) */

/* Returns how many leading records are titles or comments above the table. Spreadsheets pad a title
 * with empty fields to the table's width, and `may_be_padded` allows for that. */
int fl_csv_count_titles(const fl_csv_sample *sample, bool may_be_padded);

typedef enum fl_first_row {
    FL_FIRST_ROW_IS_NAMES,
    FL_FIRST_ROW_IS_LIKELY_NAMES, /* every field is text, and none looks like a value */
    FL_FIRST_ROW_IS_VALUES,
    FL_FIRST_ROW_IS_LIKELY_VALUES, /* the row's only number is 0 or a year */
    FL_FIRST_ROW_IS_UNCLEAR,
} fl_first_row;

/* Judges whether a record is a header, by comparing it with the records below it. */
fl_first_row fl_csv_judge_first_row(const fl_csv_sample *sample, int record);
/* Returns true if the record's fields are exactly `names`, ignoring case. */
bool fl_csv_row_has_names(const fl_csv_sample *sample, int record, fl_names names);
/* Appends a unique name for each of `count` fields. `record` is the header, or -1 if there is none.
 * A field without a name is called column_N, and a repeated name gets a numeric suffix. */
FL_CHECKED fl_status fl_csv_name_fields(const fl_csv_sample *sample, int record, int count,
                                        fl_strings *names, fl_error *error);
