/* What opening CSV files, parsing them and reading their rows share. */
#pragma once

#include "formats/csv/csv.h"
#include "sources/files/files.h"
#include "sources/source.h"
#include "table/table.h"

/* How to read one file. */
typedef struct fl_csv_file {
    fl_csv_dialect dialect; /* without fields, if it has no lines */
    int *targets;           /* each field's column, or -1 */
} fl_csv_file;

/* Where some rows came from. */
typedef struct fl_csv_origin {
    int64_t file;
    int64_t row;  /* the first one's, in the file */
    int64_t line; /* likewise; 0 unless each line is a row */
} fl_csv_origin;

/* The files' rows. */
typedef struct fl_csv_contents {
    fl_table *table;
    int64_t rows, bytes;
    fl_vector origins, first_rows; /* of fl_csv_origin and int64_t */
} fl_csv_contents;

typedef struct fl_csv_source {
    fl_source base;
    fl_files files;
    fl_csv_file *layouts;   /* by file */
    fl_csv_column *columns; /* by the schema, whose names they borrow */
    bool has_null_values;
    fl_strings null_values;
    int64_t memory;
    /* A source that was loaded parses its files when a loader first needs them. */
    _Atomic(fl_csv_contents *) contents;
} fl_csv_source;

void fl_csv_contents_destroy(fl_csv_contents *contents);

/* What a pass has seen of one file. Its lines count from 1, as do those of the examples. */
typedef struct fl_csv_file_findings {
    unsigned traits;
    int64_t empty_line; /* one without values, between rows; or 0 */
    int64_t swallowing_line;
} fl_csv_file_findings;

/* Start from a zeroed one. */
typedef struct fl_csv_pass {
    fl_csv_contents *contents;
    fl_csv_findings *columns;
    fl_csv_file_findings *files;
} fl_csv_pass;

/* Parses all the files, or only a glimpse of the first. */
FL_CHECKED fl_status fl_csv_pass_run(fl_csv_pass *pass, const fl_csv_source *source, bool glimpse,
                                     fl_error *error);
void fl_csv_pass_free(fl_csv_pass *pass);

/* Parses, and again whenever that shows a guess to be wrong; then gives the schema its types. */
FL_CHECKED fl_status fl_csv_settle(fl_csv_source *source, fl_error *error);

static inline int fl_csv_column_count(const fl_csv_source *source) {
    return fl_schema_count(&source->base.schema);
}
