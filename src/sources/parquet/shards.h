/* The files of one dataset seldom agree exactly, because writers infer each file's schema from that
 * file's rows. A shard is what one footer says of its file's columns, and exists only while the
 * source is being opened.
 *
 * open.c reads the shards. choose.c decides which columns the source has. join.c finds for each
 * column one type that suits all the shards. */
#pragma once

#include "sources/parquet/dotted_names.h"
#include "sources/parquet/internal.h"

typedef struct fl_shard_column {
    fl_parquet_column column;
    fl_vector segments; /* of fl_parquet_segment */
    /* A nested column has these instead of segments. Its `column` sums up its leaves. */
    fl_parquet_tree tree;
    fl_vector leaves; /* of fl_shard_column */
    bool is_used;     /* true once it has been joined, or left out on purpose */
} fl_shard_column;

static inline bool fl_is_nested(const fl_shard_column *column) { return column->leaves.size > 0; }

typedef struct fl_shard {
    int64_t rows;
    fl_dotted_names leaves; /* those for which fl_shards_may_need is true */
    fl_vector columns;      /* an fl_shard_column for each name */
    bool is_from_pandas;
} fl_shard;

typedef struct fl_shards {
    const fl_files *files;
    fl_names wanted;              /* the user's columns=; `items` is NULL if there is none */
    fl_dotted_names wanted_names; /* the same, in a form that can be searched */
    fl_strings partition_keys;
    fl_parquet_footer first; /* the first file's footer */
    int64_t count;
    fl_shard *items;   /* one for each file */
    fl_strings chosen; /* the source's columns */
} fl_shards;

static inline fl_shard_column *fl_shard_column_at(const fl_shard *shard, size_t index) {
    return (fl_shard_column *)shard->columns.data + index;
}

/* Returns true if `name` is `outer`, or is a field of a struct called `outer`. */
static inline bool fl_is_within(const char *name, const char *outer) {
    size_t length = strlen(outer);
    return strncmp(name, outer, length) == 0 && (name[length] == '\0' || name[length] == '.');
}

/* ---- Which columns (choose.c) */

/* Returns the shard's column of this name, or NULL. */
fl_shard_column *fl_shard_find(const fl_shard *shard, const char *name);
/* The same, for the first `length` bytes of `name`. */
fl_shard_column *fl_shard_find_part(const fl_shard *shard, const char *name, size_t length);
/* Returns false if the user's columns= rules out a leaf of this name. */
bool fl_shards_may_need(const fl_shards *shards, const char *leaf);
/* Returns true if there is no columns=, or if it has this name or that of a struct around it. */
bool fl_shards_want(const fl_shards *shards, const char *name);
/* Returns true if the column's values come from the names of folders. */
bool fl_shards_is_partition(const fl_shards *shards, const char *name);
/* Fills in shards->chosen, with at least one name. */
FL_CHECKED fl_status fl_shards_choose_columns(fl_shards *shards, fl_error *error);
/* Once every chosen column has been joined, warns if a file has a column that was left out. */
void fl_shards_warn_of_unused(const fl_shards *shards);

/* ---- Their types (join.c) */

/* Finds a chosen column's type, and fills in its track's parts and conversions. */
FL_CHECKED fl_status fl_shards_join(const fl_shards *shards, const char *name,
                                    fl_parquet_track *track, fl_type *type, fl_error *error);
/* Returns a column without values that is named like a struct around the field `name`, or NULL. */
fl_shard_column *fl_shard_find_null_struct(const fl_shard *shard, const char *name);
/* These append a part for each segment, or one part of nulls for a file that lacks a column. */
void fl_add_parts(fl_vector *parts, int64_t file, fl_parquet_leaf leaf, const fl_vector *segments);
void fl_add_absent_part(fl_vector *parts, int64_t file, int64_t rows);

/* ---- Nested columns (nested_join.c) */

bool fl_shards_is_nested(const fl_shards *shards, const char *name);
/* Returns a file whose column of this name cannot be a part of a nested column, or -1. */
int64_t fl_shards_find_unlike_nested(const fl_shards *shards, const char *name);
/* Like fl_shards_join. It also appends a track to the source for each leaf. */
FL_CHECKED fl_status fl_shards_join_nested(const fl_shards *shards, const char *name,
                                           fl_parquet_source *source, int column, fl_type *type,
                                           fl_error *error);
