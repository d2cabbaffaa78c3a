/* Parses delimited text, both as RFC 4180 defines it and as programs really write it.
 *
 * A file's dialect is inferred from its first lines. The rest of the file is cut into pieces of
 * whole records, and each piece is parsed independently into rows of cells (see
 * kernels/tables/cell.h), so pieces can go to different threads. A cell records its own type, so a
 * column's type need not be decided until every piece has been seen. */
#pragma once

#include "base/input_limits.h"
#include "base/numbers.h"
#include "formats/common/text_stream.h"
#include "formats/csv/value.h"
#include "kernels/tables/fields.h"

/* The options that the user has given. An option that is zero is left to be guessed, except that
 * `header` and `skip_rows` use FL_AUTO for that, and `quoting` is never guessed. */
typedef struct fl_csv_wishes {
    fl_label encoding;
    char delimiter, point, escape; /* `point` is the decimal mark */
    int header;
    int64_t skip_rows;
    bool quoting;
    fl_names names;
} fl_csv_wishes;

/* How one file is written. */
typedef struct fl_csv_dialect {
    fl_label encoding;
    char delimiter, point; /* `point` is the decimal mark */
    bool quoting;          /* false if quotes are ordinary characters */
    bool escapes;          /* true if, inside quotes, a backslash escapes a quote or a backslash */
    bool has_header;
    int64_t skip_rows; /* the lines before the header, or before the first row */
    bool is_padded;    /* true if spaces follow the delimiters and are not part of the text */
    bool quotes_all;   /* true if every field is quoted, so a quoted "NA" is still a null */
    /* Each of these is false if the first lines gave no evidence either way. */
    bool encoding_is_sure, point_is_sure;

    bool is_compressed;
    /* Each row has `fields` fields, followed by `surplus` empty fields that are not columns. */
    int fields, surplus;
    /* Where the first row is: its byte offset in the UTF-8 text, and its line number counted from
     * 1. */
    int64_t data_start, first_line;
    /* A hash of the file's first bytes. It goes into the dataset's identity, which saved states
     * hold. */
    uint64_t head_hash;
    char doubt[256]; /* a warning about a guess, or an empty string */
} fl_csv_dialect;

/* Returns true if a point in a number might separate thousands. Files with semicolons come from
 * countries that write numbers that way. */
static inline bool fl_csv_doubts_points(const fl_csv_dialect *dialect) {
    return !dialect->point_is_sure && dialect->delimiter == ';';
}

/* Reads the start of a file and infers its dialect. Appends the header's names to `names`, or
 * generated names if there is no header. `names` stays empty if the file has no lines. */
FL_CHECKED fl_status fl_csv_sniff(fl_storage *storage, fl_object file, const fl_csv_wishes *wishes,
                                  fl_csv_dialect *dialect, fl_strings *names, fl_error *error);

/* Sets the dialect's `encoding`, unless the user gave one, and its `encoding_is_sure` and
 * `head_hash`. `head` is the start of the file, and `is_whole` is true if that is all of it.
 * Formats that are not text, such as zip and Parquet, are refused. */
FL_CHECKED fl_status fl_csv_guess_encoding(fl_bytes head, bool is_whole, fl_csv_dialect *dialect,
                                           fl_error *error);
void fl_csv_dialect_write(const fl_csv_dialect *dialect, fl_vector *out);
void fl_csv_dialect_read(fl_reader *in, fl_csv_dialect *dialect);

/* ---- Quotes and record boundaries (records.c) */

/* Returns the opening quote of the field that begins at `at`, or NULL if the field is not
 * quoted. */
const uint8_t *fl_csv_opening_quote(const fl_csv_dialect *dialect, const uint8_t *at,
                                    const uint8_t *end);
/* Returns the quote that closes `opening`, or NULL if there is none before `end`. */
const uint8_t *fl_csv_closing_quote(const fl_csv_dialect *dialect, const uint8_t *opening,
                                    const uint8_t *end);
/* Appends `quoted`, the text between a field's quotes, to `out` with its escapes removed. */
void fl_csv_unquote(const fl_csv_dialect *dialect, fl_vector *out, fl_bytes quoted);
/* Returns the length of the longest prefix of `text` that is whole records. `text` must begin at
 * the start of a record. */
size_t fl_csv_whole_records(const fl_csv_dialect *dialect, fl_bytes text);
/* Counts line ends, each of which is LF, CR or CRLF. */
int64_t fl_count_line_ends(fl_bytes text);
/* Fails if a record whose end has not been found in `size` bytes is already over the size limit. */
FL_CHECKED fl_status fl_csv_check_unfinished(size_t size, fl_error *error);

/* ---- Parsing a piece (parse.c) */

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
    fl_dtype dtype; /* used only with FL_CSV_AS_NUMBER */
} fl_csv_column;

/* A location in the input, which does not depend on the order in which pieces are parsed. */
typedef struct fl_csv_place {
    int64_t file, piece;
    int64_t line; /* counted from 0 within the piece */
} fl_csv_place;

static inline bool fl_csv_comes_before(fl_csv_place a, fl_csv_place b) {
    if (a.file != b.file)
        return a.file < b.file;
    return a.piece != b.piece ? a.piece < b.piece : a.line < b.line;
}

/* A value to quote in a message, and where it was found. */
typedef struct fl_csv_example {
    fl_csv_place place;
    char value[40];
} fl_csv_example;

/* What the parser has seen in one column. A zeroed fl_csv_findings means that nothing has been
 * seen. */
typedef struct fl_csv_findings {
    unsigned traits; /* the union of the values' traits */
    /* These counts are approximate, because a row that straddles two strips is counted twice. */
    int64_t nulls, texts;
    int64_t repeated_points; /* the texts that have FL_CSV_REPEATED_POINT */
    unsigned exemplified;    /* the traits that have an example */
    /* The earliest value with each trait, indexed by the trait's bit number. The traits of plain
     * numbers have no examples. */
    fl_csv_example examples[FL_CSV_TRAITS];
} fl_csv_findings;

void fl_csv_findings_merge(fl_csv_findings *findings, const fl_csv_findings *more);

/* One thread's parser. The caller sets the first four fields, which are borrowed, and zeroes the
 * rest. */
typedef struct fl_csv_parser {
    int column_count;
    const fl_csv_column *columns;
    fl_csv_findings *findings; /* one for each column */
    fl_names null_values;      /* if `items` is NULL, the usual spellings of null apply */

    /* The result of the latest fl_csv_parse, laid out as table/table.h describes. */
    fl_vector cells, heap;

    fl_vector strip, fields; /* scratch space */
    bool has_numeric_null;   /* true if any of `null_values` is a number */
} fl_csv_parser;

/* What parsing one piece found. The caller sets `place`, and sets both `empty_line` and
 * `swallowing_line` to -1. */
typedef struct fl_csv_piece {
    /* After parsing, place.line is the number of lines in the piece, or the line at fault on
     * failure. */
    fl_csv_place place;
    int64_t rows;
    unsigned traits; /* the union of the traits in all columns */
    /* The first line that was skipped for having delimiters but no values, and the rows before it.
     * In a file with one column, any blank line counts. */
    int64_t empty_line, rows_before_empty;
    /* The first line with a quoted field that seems to have swallowed whole rows, or -1. */
    int64_t swallowing_line;
} fl_csv_piece;

/* Parses a piece into parser->cells and parser->heap, and adds to parser->findings. `text` must end
 * with a line break, and must have FL_FIELD_MARGIN readable bytes on each side. `targets` gives the
 * column of each field, or -1 to ignore the field. */
FL_CHECKED fl_status fl_csv_parse(fl_csv_parser *parser, const fl_csv_dialect *dialect,
                                  const int *targets, fl_bytes text, fl_csv_piece *piece,
                                  fl_error *error);
void fl_csv_parser_free(fl_csv_parser *parser);

/* ---- Parsing one field (field.c) */

/* A field that the kernels could not finish. Either it is not a short number, or its column must
 * examine every value. */
typedef struct fl_csv_field {
    fl_bytes text; /* without the quotes around it */
    bool is_quoted;
    int column;
    size_t row_heap; /* the offset at which the row's part of the heap begins */
} fl_csv_field;

/* Converts a field to a cell. Long values go into the parser's heap, and the value's traits are
 * added to the column's findings and to `piece`. */
FL_CHECKED fl_status fl_csv_read_field(fl_csv_parser *parser, const fl_csv_dialect *dialect,
                                       const fl_csv_field *field, fl_csv_piece *piece, fl_cell *out,
                                       fl_error *error);
