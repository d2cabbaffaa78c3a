/* What the files of the CSV source share.
 *
 * open.c guesses each file's dialect, and matches its fields to the dataset's columns. pass.c
 * parses the files in pieces, on several threads, and join.c puts the pieces in order. settle.c
 * repeats such a pass until the columns' types are certain. csv.c reads rows from the resulting
 * table.
 *
 * A large table is parsed once for the whole machine, into the cache folder. verdict.c shares the
 * outcome of settling, contents.c shares the rows, and names.c gives both their names. */
#pragma once

#include "formats/csv/csv.h"
#include "sources/csv/csv.h"
#include "sources/files/files.h"
#include "sources/list.h"
#include "table/table.h"

/* ---- The source */

/* How to read one file. */
typedef struct fl_csv_file {
    fl_csv_dialect dialect; /* has no fields if the file has no lines */
    int *targets;           /* for each field, its column in the schema; -1 if it is not read */
} fl_csv_file;

/* Where a run of consecutive rows came from, for error messages. */
typedef struct fl_csv_origin {
    int64_t file;
    int64_t row;  /* the number of the run's first row within the file */
    int64_t line; /* the line of the run's first row; 0 unless each line of the run is one row */
} fl_csv_origin;

/* The parsed rows of all the files. */
typedef struct fl_csv_contents {
    _Atomic(fl_table *) table;
    int64_t rows, bytes;
    fl_vector origins;    /* of fl_csv_origin */
    fl_vector first_rows; /* of int64_t; for each origin, its first row in the table */

    /* A shared table that is lost is replaced by parsing the files again. */
    uint64_t version;          /* of the files that the shared table was made from */
    fl_table *lost_table;      /* kept because other threads may still be reading it */
    atomic_uint recovering_in; /* one more than the generation of the process that is parsing */
} fl_csv_contents;

typedef struct fl_csv_source {
    fl_source base;
    fl_files files;
    fl_csv_file *layouts;   /* one for each file */
    fl_csv_column *columns; /* indexed like the schema, from which they borrow their names */
    bool has_null_values;   /* false if the usual spellings of a missing value apply */
    fl_strings null_values;
    int64_t memory; /* for the parsed rows, in bytes; or FL_AUTO */
    /* NULL in a loaded source, which parses its files when a loader first needs the rows. */
    _Atomic(fl_csv_contents *) contents;
} fl_csv_source;

static inline int fl_csv_column_count(const fl_csv_source *source) {
    return fl_schema_count(&source->base.schema);
}

static inline fl_time fl_csv_time_of(fl_csv_mode mode) {
    if (mode != FL_CSV_AS_DATE && mode != FL_CSV_AS_TIMESTAMP)
        return (fl_time){0};
    return (fl_time){FL_INSTANT, mode == FL_CSV_AS_DATE ? FL_DAYS : FL_MICROSECONDS};
}

/* Writes the part of a saved source that says how its text is parsed. */
void fl_csv_save_rules(const fl_csv_source *source, fl_vector *out);

/* ---- The contents. Wherever `subject` may be NULL, that means that the rows are not shared. */

/* Destroy `*out` after a failure too. */
FL_CHECKED fl_status fl_csv_contents_create(const fl_csv_source *source, fl_csv_contents **out,
                                            fl_error *error);
void fl_csv_contents_destroy(fl_csv_contents *contents);
/* Gives a settled source its contents. `subject` may be NULL. */
FL_CHECKED fl_status fl_csv_contents_obtain(fl_csv_source *source, const fl_shared_subject *subject,
                                            fl_error *error);
/* Offers what a pass has parsed to other processes. If that fails, this replaces `*contents` by
 * parsing again. Destroy `*contents` after a failure too. */
FL_CHECKED fl_status fl_csv_contents_publish(const fl_csv_source *source,
                                             const fl_shared_subject *subject,
                                             fl_csv_contents **contents, fl_error *error);
/* Replaces a shared table that fl_table_check has declined. Any thread may call this. */
FL_CHECKED fl_status fl_csv_contents_recover(const fl_csv_source *source, fl_csv_contents *contents,
                                             fl_error *error);

/* ---- Sharing */

#define FL_CSV_WAITING "Parsing in another process (MiB)"

/* Returns false if the files are too small to share, or if a change to them could go unnoticed. */
bool fl_csv_find_subject(const fl_csv_source *source, fl_shared_subject *out);
/* Gives the key of a settled source's table, or of the verdict on a source that is not settled. */
FL_CHECKED fl_status fl_csv_find_key(const fl_csv_source *source, const fl_shared_subject *subject,
                                     bool is_settled, fl_cache_key *out, fl_error *error);
/* Does what fl_csv_settle does, unless another process has done so or is doing so. */
FL_CHECKED fl_status fl_csv_settle_once(fl_csv_source *source, fl_error *error);

/* ---- A pass: one parse of the files */

/* What a pass has seen in one file. Lines count from 1, here and in the columns' examples. */
typedef struct fl_csv_file_findings {
    unsigned traits;    /* the traits of all the file's cells */
    int64_t empty_line; /* the first line between rows that has no values; or 0 */
    /* The first line on which a quoted field takes in later lines that look like rows; or 0. */
    int64_t swallowing_line;
} fl_csv_file_findings;

/* The results of a pass. Start from a zeroed struct, and free it after a failure too. */
typedef struct fl_csv_pass {
    fl_csv_contents *contents;
    fl_csv_findings *columns;    /* one for each column */
    fl_csv_file_findings *files; /* one for each file */
} fl_csv_pass;

/* Parses all the files. With `glimpse`, parses only the beginning of the first file. With a
 * `subject`, the table is shared if the cache folder can take it, and must then be published. */
FL_CHECKED fl_status fl_csv_pass_run(fl_csv_pass *pass, const fl_csv_source *source, bool glimpse,
                                     const fl_shared_subject *subject, fl_error *error);
void fl_csv_pass_free(fl_csv_pass *pass);

/* Parses the files, and parses them again whenever a pass shows that a guess was wrong. Then sets
 * the source's contents, and the types in its schema. `subject` is passed to fl_csv_pass_run. */
FL_CHECKED fl_status fl_csv_settle(fl_csv_source *source, const fl_shared_subject *subject,
                                   fl_error *error);

/* ---- The pieces of a pass */

typedef struct fl_parsed_piece {
    fl_csv_piece piece;
    fl_chunk chunk; /* where the table has stored the piece's rows */
    int64_t bytes;  /* the size of the parsed rows */
} fl_parsed_piece;

/* The pieces that the threads have parsed so far. */
typedef struct fl_csv_pieces {
    int64_t file_count;
    fl_vector *by_file; /* for each file, its fl_parsed_piece items, indexed by piece number */
    bool failed;
    fl_csv_place failed_at; /* of several failures, the one that comes first in the files */
    fl_error failure;
} fl_csv_pieces;

/* Completes the pass from its pieces. If a piece failed, returns that failure instead, with the
 * file and the line added to the message. */
FL_CHECKED fl_status fl_csv_join(const fl_csv_pieces *pieces, const fl_csv_source *source,
                                 fl_csv_pass *pass, fl_error *error);
