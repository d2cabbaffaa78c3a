/* An index of where each value of a Parquet segment lies in the file, so that a value can be read
 * without the rest of its page. It works for text and bytes that are not in lists, in segments that
 * are uncompressed or compressed with Snappy.
 *
 * Building the index decodes the whole segment once. The index takes one entry for each row. */
#pragma once

#include "formats/parquet/block.h"

/* Special offsets. FL_ENTRY_NEEDS_PAGE marks a value that can be had only by decoding its page. */
enum { FL_ENTRY_IS_NULL = -1, FL_ENTRY_NEEDS_PAGE = -2 };

typedef struct fl_parquet_entry {
    int64_t offset;                 /* where to read in the file, or one of the values above */
    uint32_t length, literal, skip; /* these mean what they do in fl_snappy_cut */
    uint32_t size;                  /* the bytes in the value */
    /* the value's hash, so that a stale index gives an error instead of wrong bytes */
    uint64_t hash;
} fl_parquet_entry;

bool fl_parquet_can_index(const fl_parquet_leaf *leaf, const fl_parquet_segment *segment);
/* Appends an fl_parquet_entry to `entries` for each row. `stored` holds the segment's bytes. */
FL_CHECKED fl_status fl_parquet_index(const fl_parquet_leaf *leaf,
                                      const fl_parquet_segment *segment, fl_buffer *stored,
                                      fl_vector *entries, fl_error *error);
/* Writes an entry's value to a slot, or fails if its hash does not match. `stored` holds the
 * entry's range of the file, and the column may retain it. `stored` may be NULL for a null or an
 * empty value. The entry must not be FL_ENTRY_NEEDS_PAGE. */
FL_CHECKED fl_status fl_parquet_read_entry(const fl_parquet_entry *entry, fl_buffer *stored,
                                           fl_column *column, int64_t slot, fl_error *error);
