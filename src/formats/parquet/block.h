/* A segment of a Parquet column, decoded so that any of its rows can be copied out. */
#pragma once

#include "column/numbers.h"
#include "formats/parquet/page.h"

/* It lies at the start of a buffer, to which all that it points into is attached. */
typedef struct fl_parquet_block {
    fl_parquet_leaf leaf;
    uint8_t *values; /* one for each row, or each item of a list */
    bool *missing;   /* likewise; NULL if none can be */
    int64_t *starts; /* of each row's items, and the end; NULL without lists */
    bool *null_rows; /* likewise */
    bool has_nulls;
} fl_parquet_block;

/* Is shown each page once it is open. Its expanded bytes last as long as a block of text or bytes.
 */
typedef struct fl_page_watcher {
    fl_status (*see)(struct fl_page_watcher *self, const fl_page *page, fl_error *error);
} fl_page_watcher;

/* `stored` has the segment's bytes, and may be retained. `watcher` may be NULL. */
FL_CHECKED fl_status fl_parquet_decode(const fl_parquet_leaf *leaf,
                                       const fl_parquet_segment *segment, fl_buffer *stored,
                                       fl_budget *budget, fl_page_watcher *watcher, fl_buffer **out,
                                       fl_error *error);
/* About the memory that it will take. */
int64_t fl_parquet_decoded_size(const fl_parquet_leaf *leaf, const fl_parquet_segment *segment);

/* The column's type may be wider than the leaf's. A null float becomes NaN. */
FL_CHECKED fl_status fl_parquet_copy_row(const fl_parquet_block *block, int64_t row,
                                         fl_column *column, int64_t slot, fl_error *error);
/* The same for a tile of rows, much faster, if the block has single values of the column's type. */
bool fl_parquet_copies_tiles(const fl_parquet_block *block, const fl_column *column);
FL_CHECKED fl_status fl_parquet_copy_tile(const fl_parquet_block *block, const int64_t *rows,
                                          fl_column *column, fl_slots tile, fl_error *error);
