/* Where each value of a Parquet segment lies in the file, so that it can be read without its page.
 * That works for text and bytes that are not in lists, uncompressed or in Snappy. */
#pragma once

#include "formats/parquet/block.h"

enum { FL_ENTRY_IS_NULL = -1, FL_ENTRY_NEEDS_PAGE = -2 };

typedef struct fl_parquet_entry {
    int64_t offset;                 /* in the file, or one of the above */
    uint32_t length, literal, skip; /* as in fl_snappy_cut */
    uint32_t size;
    uint64_t hash; /* of the value, so that a stale index gives an error and not other bytes */
} fl_parquet_entry;

bool fl_parquet_can_index(const fl_parquet_leaf *leaf, const fl_parquet_segment *segment);
/* Adds an entry for each row. */
FL_CHECKED fl_status fl_parquet_index(const fl_parquet_leaf *leaf,
                                      const fl_parquet_segment *segment, fl_buffer *stored,
                                      fl_vector *entries, fl_error *error);
/* `stored` has the entry's range, and may be shared. */
FL_CHECKED fl_status fl_parquet_read_entry(const fl_parquet_entry *entry, fl_buffer *stored,
                                           fl_column *column, int64_t slot, fl_error *error);
