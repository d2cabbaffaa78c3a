/* A block is a segment of a Parquet column, decoded so that any of its rows can be copied out
 * directly. The whole segment is decoded at once, and counts against the budget. A block is only
 * read after that, so threads may share it. */
#pragma once

#include "column/numbers.h"
#include "column/string_map.h"
#include "formats/parquet/page.h"

/* This struct lies at the start of a buffer. Everything that it points to is in that buffer or
 * attached to it, so releasing the buffer frees the block. */
typedef struct fl_parquet_block {
    fl_parquet_leaf leaf;
    uint8_t *values; /* a value for each row or, in a list column, for each item */
    bool *missing;   /* a null flag for each value; NULL if the leaf allows no nulls */
    int64_t *starts; /* each row's first item, and then the end; NULL if there are no lists */
    bool *null_rows; /* true for a row whose whole list is null; NULL if there are no lists */
    bool has_nulls;  /* true if any flag in `missing` is set */
    const struct fl_parquet_levels *levels; /* NULL unless a nested column reads the block */
} fl_parquet_block;

/* A callback that is shown each page once the page has been decoded. For text and bytes, the page's
 * `expanded` bytes stay valid as long as the block does. */
typedef struct fl_page_watcher {
    fl_status (*see)(struct fl_page_watcher *self, const fl_page *page, fl_error *error);
} fl_page_watcher;

/* Decodes a segment. Sets `*out` to a buffer that starts with the fl_parquet_block, and that the
 * caller must release. `stored` holds the segment's bytes, and the block may retain it. `watcher`
 * may be NULL. */
FL_CHECKED fl_status fl_parquet_decode(const fl_parquet_leaf *leaf,
                                       const fl_parquet_segment *segment, fl_buffer *stored,
                                       fl_budget *budget, fl_page_watcher *watcher, fl_buffer **out,
                                       fl_error *error);
/* Returns the bytes that a block of a nested column needs for its levels. */
int64_t fl_parquet_levels_size(const fl_parquet_segment *segment);
/* Estimates the bytes that a segment will take once decoded. */
int64_t fl_parquet_decoded_size(const fl_parquet_leaf *leaf, const fl_parquet_segment *segment);

/* Copies one row to a slot. `type` is the column's type in the source, which gives the row its
 * shape. That type may be wider than the leaf's. A null float becomes NaN. */
FL_CHECKED fl_status fl_parquet_copy_row(const fl_parquet_block *block, int64_t row,
                                         const fl_type *type, fl_column *column, int64_t slot,
                                         fl_error *error);
/* Returns true if fl_parquet_copy_tile can be used, which needs values of the column's own dtype.
 * They must be single, or be numbers in lists of uneven length that have no null items. */
bool fl_parquet_copies_tiles(const fl_parquet_block *block, const fl_type *type);
/* Copies row rows[i] to slot tile.items[i], much faster than fl_parquet_copy_row would. */
FL_CHECKED fl_status fl_parquet_copy_tile(const fl_parquet_block *block, const int64_t *rows,
                                          fl_column *column, fl_slots tile, fl_error *error);
/* Like fl_parquet_copy_tile for a block of single strings, but writes what `map` makes of each. */
void fl_parquet_map_tile(const fl_parquet_block *block, const int64_t *rows, fl_string_map map,
                         fl_column *column, fl_slots tile);
