/* What opening Parquet files and reading their rows share. */
#pragma once

#include "formats/parquet/index.h"
#include "sources/files/files.h"
#include "sources/source.h"

/* A segment, with all that it takes to decode it. */
typedef struct fl_parquet_part {
    fl_parquet_segment segment;
    fl_parquet_leaf leaf;
    int64_t file;
} fl_parquet_part;

/* One column through all the files. */
typedef struct fl_parquet_track {
    bool is_partition;
    fl_vector parts; /* of fl_parquet_part */

    /* The rest follows from those. */
    fl_column by_file;   /* a partition's values */
    int64_t *first_rows; /* of each part */
    int64_t first_block; /* the number of its first part among those of all tracks */
    /* Each part's entries, once they have been asked for; NULL unless its values are large. */
    _Atomic(fl_parquet_entry *) *indexes;
} fl_parquet_track;

typedef struct fl_parquet_file {
    int64_t rows;
    fl_file_sample footer;
} fl_parquet_file;

typedef struct fl_parquet_source {
    fl_source base;
    fl_files files;
    fl_vector summaries;            /* of fl_parquet_file */
    int64_t *first_rows;            /* of each file */
    fl_change_check *change_checks; /* likewise */
    int track_count;
    fl_parquet_track *tracks; /* by the schema */
} fl_parquet_source;

/* Works out the rest from the files, their summaries, the schema and the tracks' parts. Takes the
 * source, whatever the `status`. */
FL_CHECKED fl_status fl_parquet_publish(fl_parquet_source *self, fl_status status, fl_source **out,
                                        fl_error *error);
FL_CHECKED fl_status fl_parquet_load(fl_reader *in, fl_source **out, fl_error *error);
void fl_parquet_save(const fl_source *source, fl_vector *out);

static inline int64_t fl_track_length(const fl_parquet_track *track) {
    return (int64_t)FL_VECTOR_COUNT(&track->parts, fl_parquet_part);
}

static inline const fl_parquet_part *fl_track_part(const fl_parquet_track *track, int64_t index) {
    return (const fl_parquet_part *)track->parts.data + index;
}
