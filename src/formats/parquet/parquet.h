/* A Parquet file's metadata: its columns, and where their data lies. Reading it takes one read of
 * the file's tail, or two if the footer is over 64 KiB.
 *
 * A file is a series of row groups. A row group has a column chunk for each leaf of the schema, and
 * a chunk is a series of pages. Each leaf becomes a column, named by its dotted path. A leaf that
 * is inside a map, or inside more than one list, is read only as a part of a nested column. */
#pragma once

#include "formats/arrow/tensor.h"
#include "formats/common/compression.h"
#include "formats/parquet/nested/tree.h"
#include "io/storage.h"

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

/* How a leaf's values are stored, and which dtype they are decoded to. */
typedef struct fl_parquet_leaf {
    int32_t physical, fixed_length; /* an fl_physical, and the bytes in a FIXED_BYTES value */
    int32_t dtype;                  /* an fl_dtype */
    int32_t scale;                  /* a decimal's scale, or -1 for any other type */
    int32_t time_unit;              /* 1, 2 or 3 for milli-, micro- or nanoseconds; otherwise 0 */
    int16_t is_typeless;            /* true if the leaf holds only nulls, and so suits any column */
    int16_t lists;         /* how many lists it is in, if a nested column reads it; otherwise 0 */
    int32_t present_level; /* the definition level of a value that is not null */
    /* The lowest definition level at which the leaf's list has an item, whether null or not. This
     * is 0 if the leaf is not in a list. */
    int32_t item_level;
} fl_parquet_leaf;

/* Returns true if the fields agree with each other, so that decoding the leaf is safe. */
bool fl_parquet_leaf_is_sound(const fl_parquet_leaf *leaf);

typedef struct fl_parquet_column {
    fl_parquet_leaf leaf;
    fl_type type;
    fl_axis_order axis_order; /* how a tensor's dimensions are stored */
    /* False if the footer shows that the file has no value in this column: there are no rows, or
     * only nulls and empty lists. */
    bool has_values;
    bool has_nulls;      /* true if the footer shows a null or an empty list */
    int lists;           /* how many lists and maps it is in */
    bool is_only_nested; /* true if the leaf is not a column by itself */
    bool exceeds_int64;  /* true if the footer shows a uint64 value that int64 cannot hold */
    const char *refusal; /* NULL if the column can be read; otherwise what it is */
} fl_parquet_column;

/* A segment is consecutive pages of a chunk that hold whole rows, and that can be decoded without
 * any other page. It is the unit that is read and decoded. A whole chunk is a segment too. */
typedef struct fl_parquet_segment {
    /* The segment's range in the file, and its size once decompressed. */
    int64_t offset, length, unpacked_length;
    int64_t rows, values; /* each null and each empty list counts as one value */
    int64_t compression;  /* an fl_compression */
} fl_parquet_segment;

/* A zeroed fl_parquet_footer is ready for fl_parquet_footer_read. */
typedef struct fl_parquet_footer {
    fl_file_sample sample; /* the footer's range and hash, for detecting a changed file */
    fl_strings names;      /* the name of each leaf */
    fl_vector columns;     /* an fl_parquet_column for each leaf */
    fl_vector chunks;      /* an fl_parquet_segment for each leaf, row group by row group */
    fl_strings nested_names;
    fl_vector nested; /* an fl_parquet_nested for each of those names, in the order of the leaves */
    int64_t rows;
    char *hugging_face; /* Hugging Face's JSON description of the columns, or NULL */
    char *pandas;       /* pandas' JSON description of the columns, or NULL */
} fl_parquet_footer;

/* Reads and checks a file's footer. The caller must free `footer` even on failure. */
FL_CHECKED fl_status fl_parquet_footer_read(fl_parquet_footer *footer, fl_storage *storage,
                                            fl_object file, fl_error *error);
void fl_parquet_footer_free(fl_parquet_footer *footer);
/* Finds the first of `columns` for which Hugging Face's metadata lists class names, and appends
 * those to `classes`. Sets `*found` to the column's name, or to NULL if there is no such column. */
FL_CHECKED fl_status fl_parquet_classes(const fl_parquet_footer *footer, fl_names columns,
                                        const char **found, fl_strings *classes, fl_error *error);
/* Appends the names of the columns in which pandas has stored its index. */
FL_CHECKED fl_status fl_parquet_index_columns(const fl_parquet_footer *footer, fl_strings *names,
                                              fl_error *error);

/* Returns true if a chunk is too large to read at once, and should go through fl_parquet_split. */
bool fl_parquet_is_large(const fl_parquet_leaf *leaf, const fl_parquet_segment *chunk);
/* Cuts a chunk into segments of about 16 MiB, and appends them to `segments`. This costs a read for
 * each page's header. Pages that use the dictionary stay in one segment with it. */
FL_CHECKED fl_status fl_parquet_split(fl_storage *storage, fl_object file,
                                      const fl_parquet_leaf *leaf, const fl_parquet_segment *chunk,
                                      fl_vector *segments, fl_error *error);

#define FL_BAD_PARQUET(error, ...) FL_FAIL(error, FL_ERROR_DATA, __VA_ARGS__)
