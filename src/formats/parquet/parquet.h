/* What a Parquet file says about itself.
 *
 * A file is row groups, which have a chunk for each leaf of the schema, which is a run of pages.
 * Each leaf that is in no map and in one list at most is a column here, named by its path. */
#pragma once

#include "column/type.h"
#include "formats/common/compression.h"
#include "io/store.h"

typedef enum fl_physical {
    FL_PHYSICAL_BOOLEAN,
    FL_PHYSICAL_INT32,
    FL_PHYSICAL_INT64,
    FL_PHYSICAL_INT96,
    FL_PHYSICAL_FLOAT,
    FL_PHYSICAL_DOUBLE,
    FL_PHYSICAL_BYTES,
    FL_PHYSICAL_FIXED_BYTES,
} fl_physical;

/* How a leaf's values are stored, and what they become. */
typedef struct fl_parquet_leaf {
    int32_t physical, fixed_length;
    int32_t dtype;
    int32_t scale;         /* of a decimal; else -1 */
    int32_t time_unit;     /* 1 to 3 for milliseconds to nanoseconds; else 0 */
    int32_t is_typeless;   /* it holds only nulls, so it suits any column */
    int32_t present_level; /* the definition level of a value that is not null */
    int32_t item_level;    /* the least of an item of its list; 0 if it is in none */
} fl_parquet_leaf;

bool fl_parquet_leaf_is_sound(const fl_parquet_leaf *leaf);

typedef struct fl_parquet_column {
    fl_parquet_leaf leaf;
    fl_type type;
    const char *refusal; /* what it is, if it cannot be read */
} fl_parquet_column;

/* Some pages of a chunk that need no others, and hold whole rows. */
typedef struct fl_parquet_segment {
    int64_t offset, length, unpacked_length;
    int64_t rows, values; /* a null and an empty list count as values */
    int64_t compression;
} fl_parquet_segment;

/* Start from a zeroed one. */
typedef struct fl_parquet_footer {
    fl_file_sample sample;
    fl_strings names;  /* of the leaves */
    fl_vector columns; /* of fl_parquet_column, likewise */
    fl_vector chunks;  /* of fl_parquet_segment: each leaf's in each row group */
    int64_t rows;
    char *hugging_face; /* its description of the columns, as JSON */
} fl_parquet_footer;

FL_CHECKED fl_status fl_parquet_footer_read(fl_parquet_footer *footer, fl_storage *storage,
                                            fl_object file, fl_error *error);
void fl_parquet_footer_free(fl_parquet_footer *footer);
/* Adds the names of the labels in a column, if Hugging Face has noted any. */
FL_CHECKED fl_status fl_parquet_classes(const fl_parquet_footer *footer, const char *column,
                                        fl_strings *classes, fl_error *error);

/* Whether a chunk is too large to be read at once, and so worth fl_parquet_split. */
bool fl_parquet_is_large(const fl_parquet_leaf *leaf, const fl_parquet_segment *chunk);
/* Walks through a chunk's pages, and adds its segments. */
FL_CHECKED fl_status fl_parquet_split(fl_storage *storage, fl_object file,
                                      const fl_parquet_leaf *leaf, const fl_parquet_segment *chunk,
                                      fl_vector *segments, fl_error *error);

#define FL_BAD_PARQUET(error, ...) FL_FAIL(error, FL_ERROR_DATA, __VA_ARGS__)
