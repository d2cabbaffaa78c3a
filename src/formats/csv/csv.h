/* Delimited text, as RFC 4180 has it and as people save it.
 *
 * A file's first lines show its dialect. The rest is cut into pieces of whole records, and each
 * piece is parsed by itself into rows of cells. A cell says what it is, so a column's type need not
 * be known until every piece has been seen. */
#pragma once

#include "base/input_limits.h"
#include "base/numbers.h"
#include "formats/common/text_stream.h"
#include "formats/csv/value.h"
#include "kernels/fields.h"

/* What the user has said. Zero, or FL_AUTO where zero means something, leaves it to be guessed. */
typedef struct fl_csv_wishes {
    fl_label encoding;
    char delimiter, point, escape;
    int header;
    int64_t skip_rows;
    bool quoting;
    fl_names names;
} fl_csv_wishes;

typedef struct fl_csv_dialect {
    fl_label encoding;
    char delimiter, point;
    bool quoting;
    bool escapes; /* inside quotes, a backslash comes before a quote or a backslash */
    bool has_header;
    int64_t skip_rows;
    bool is_padded;  /* spaces follow the delimiters, and are not part of the text */
    bool quotes_all; /* so that quotes do not tell text from a missing value */
    /* False if the first lines gave no sign either way. */
    bool encoding_is_sure, point_is_sure;

    bool is_compressed;
    int fields, surplus;            /* the surplus are empty fields at the end of each row */
    int64_t data_start, first_line; /* of the first row: in the UTF-8 text, and from 1 */
    uint64_t head_hash;             /* of the first bytes; saved states hold it */
    char doubt[256];                /* a warning, or empty */
} fl_csv_dialect;

/* Semicolons come from the countries where a point parts thousands. */
static inline bool fl_csv_doubts_points(const fl_csv_dialect *dialect) {
    return !dialect->point_is_sure && dialect->delimiter == ';';
}

/* `names` gets the header's, or made-up ones. It stays empty if the file has no lines. */
FL_CHECKED fl_status fl_csv_sniff(fl_storage *storage, fl_object file, const fl_csv_wishes *wishes,
                                  fl_csv_dialect *dialect, fl_strings *names, fl_error *error);

/* Sets what the dialect has about the encoding, and its `head_hash`. */
FL_CHECKED fl_status fl_csv_guess_encoding(fl_bytes head, bool is_whole, fl_csv_dialect *dialect,
                                           fl_error *error);
void fl_csv_dialect_write(const fl_csv_dialect *dialect, fl_vector *out);
void fl_csv_dialect_read(fl_reader *in, fl_csv_dialect *dialect);

/* ---- csv_records.c */

/* Where the quote is that opens the field which begins at `at`; or NULL. */
const uint8_t *fl_csv_opening_quote(const fl_csv_dialect *dialect, const uint8_t *at,
                                    const uint8_t *end);
/* Where its partner is; or NULL. */
const uint8_t *fl_csv_closing_quote(const fl_csv_dialect *dialect, const uint8_t *opening,
                                    const uint8_t *end);
/* Adds what lay between them, without what escapes its quotes. */
void fl_csv_unquote(const fl_csv_dialect *dialect, fl_vector *out, fl_bytes quoted);
/* How much of the text, which begins with a record, is whole records. */
size_t fl_csv_whole_records(const fl_csv_dialect *dialect, fl_bytes text);
int64_t fl_count_line_ends(fl_bytes text);
/* For text that begins with a record and has not reached its end. */
FL_CHECKED fl_status fl_csv_check_unfinished(size_t size, fl_error *error);

/* ---- csv_parse.c */

typedef enum fl_csv_mode {
    FL_CSV_GUESS,
    FL_CSV_AS_TEXT,
    FL_CSV_AS_NUMBER,
    FL_CSV_AS_DATE,
    FL_CSV_AS_TIMESTAMP,
} fl_csv_mode;

typedef struct fl_csv_column {
    const char *name;
    fl_csv_mode mode;
    fl_dtype dtype; /* as a number */
} fl_csv_column;

typedef struct fl_csv_place {
    int64_t file, piece;
    int64_t line; /* in the piece, from 0 */
} fl_csv_place;

static inline bool fl_csv_comes_before(fl_csv_place a, fl_csv_place b) {
    if (a.file != b.file)
        return a.file < b.file;
    return a.piece != b.piece ? a.piece < b.piece : a.line < b.line;
}

typedef struct fl_csv_example {
    fl_csv_place place;
    char value[40];
} fl_csv_example;

/* What has been seen in a column. Start from a zeroed one. */
typedef struct fl_csv_findings {
    unsigned traits;
    int64_t nulls, texts; /* about: a row that straddles two strips counts twice */
    unsigned exemplified;
    fl_csv_example examples[FL_CSV_TRAITS]; /* the first of each trait but the plain numbers */
} fl_csv_findings;

void fl_csv_findings_merge(fl_csv_findings *findings, const fl_csv_findings *more);

/* One thread's tools. Zero the rest. */
typedef struct fl_csv_parser {
    int column_count;
    const fl_csv_column *columns;
    fl_csv_findings *findings; /* by column */
    fl_names null_values;      /* items == NULL: the usual spellings */

    /* The latest piece, laid out as table/table.h describes. */
    fl_vector cells, heap;

    fl_vector strip, fields;
    bool has_numeric_null;
} fl_csv_parser;

typedef struct fl_csv_piece {
    fl_csv_place place; /* `line` ends up at the lines that it has, or at the one at fault */
    int64_t rows;
    unsigned traits; /* of all its columns */
    /* Lines with delimiters but no values: the first one's line, and the rows before it. */
    int64_t empty_line, rows_before_empty;
    int64_t swallowing_line; /* the first with a quoted field that looks like rows; or -1 */
} fl_csv_piece;

/* The text ends with a line break, and has FL_FIELD_MARGIN bytes on each side. `targets` has each
 * field's column, or -1. */
FL_CHECKED fl_status fl_csv_parse(fl_csv_parser *parser, const fl_csv_dialect *dialect,
                                  const int *targets, fl_bytes text, fl_csv_piece *piece,
                                  fl_error *error);
void fl_csv_parser_free(fl_csv_parser *parser);

/* ---- csv_field.c */

/* A field that is not a short number, or whose column must look at each. */
typedef struct fl_csv_field {
    fl_bytes text; /* without the quotes around it */
    bool is_quoted;
    int column;
    size_t row_heap; /* where its row's part of the heap begins */
} fl_csv_field;

FL_CHECKED fl_status fl_csv_read_field(fl_csv_parser *parser, const fl_csv_dialect *dialect,
                                       const fl_csv_field *field, fl_csv_piece *piece, fl_cell *out,
                                       fl_error *error);
