/* What the files of the Parquet source share. open.c reads the footers, with the help of the files
 * that shards.h names. layout.c derives the rest of the source from the footers' facts, and saves
 * and loads those facts. parquet.c reads rows. */
#pragma once

#include "formats/parquet/index.h"
#include "sources/files/files.h"
#include "sources/list.h"
#include "sources/parquet/nested.h"
#include "sources/parquet/parquet.h"

/* A part is a segment (some consecutive pages of one column), together with what is needed to
 * decode it. Each part is one block of the source. Saved datasets hold this struct's bytes. */
typedef struct fl_parquet_part {
    fl_parquet_segment segment;
    fl_parquet_leaf leaf;
    int64_t file;
} fl_parquet_part;

/* What must be done to a column's values in one file, for them to suit the column's type. Saved
 * datasets hold this struct's bytes. */
typedef struct fl_parquet_conversion {
    int64_t time_unit; /* the file's fl_time_unit, if the column holds times */
    fl_axis_order axis_order;
} fl_parquet_conversion;

/* A track is one of the source's columns, or a leaf of a nested column, followed through all the
 * files. */
typedef struct fl_parquet_track {
    bool is_partition; /* true if the values come from folders' names; there are no parts then */
    fl_vector parts;   /* of fl_parquet_part, in the order of the rows */
    fl_vector conversions; /* an fl_parquet_conversion for each file; empty if no file needs one */
    fl_nested_track nested;

    /* The fields below are derived from those above, and are not saved. */
    int column;          /* in the schema */
    fl_column by_file;   /* a partition's value for each file */
    int64_t *first_rows; /* each part's first row in the source */
    int64_t first_block; /* the first part's block number; blocks are numbered across all tracks */
    /* For each part, an entry for each row that says where the row's value is stored. `prepare`
     * builds the entries. The whole array is NULL unless the column's values are large and can be
     * indexed. */
    _Atomic(fl_parquet_entry *) *indexes;
} fl_parquet_track;

/* Saved datasets and the source's identity depend on this struct's bytes. */
typedef struct fl_parquet_file {
    int64_t rows;
    fl_file_sample footer;
} fl_parquet_file;

typedef struct fl_parquet_source {
    fl_source base;
    fl_files files;
    fl_vector summaries;            /* of fl_parquet_file; one for each file */
    int64_t *first_rows;            /* each file's first row in the source */
    fl_change_check *change_checks; /* one for each file */
    int track_count, track_capacity;
    fl_parquet_track *tracks; /* the schema's columns, and then the leaves of nested columns */
} fl_parquet_source;

/* Completes a source that has its files, summaries, schema and parts, and hands it to `out`. If
 * `status` is a failure, or completing fails, destroys the source instead. */
FL_CHECKED fl_status fl_parquet_publish(fl_parquet_source *self, fl_status status, fl_source **out,
                                        fl_error *error);
/* Appends a zeroed track. Earlier tracks may move. */
FL_CHECKED fl_status fl_parquet_add_track(fl_parquet_source *self, fl_parquet_track **out,
                                          fl_error *error);
FL_CHECKED fl_status fl_parquet_load(fl_reader *in, fl_source **out, fl_error *error);
void fl_parquet_save(const fl_source *source, fl_vector *out);
/* Warns if any of the files lies inside a Delta table. */
FL_CHECKED fl_status fl_warn_of_delta_table(const fl_files *files, fl_error *error);

static inline int64_t fl_track_length(const fl_parquet_track *track) {
    return (int64_t)FL_VECTOR_COUNT(&track->parts, fl_parquet_part);
}

static inline const fl_parquet_part *fl_track_part(const fl_parquet_track *track, int64_t index) {
    return (const fl_parquet_part *)track->parts.data + index;
}
