/* Pages and streams, through each format's own library. */
#pragma once

#include "base/bytes.h"
#include "base/error.h"

/* As Parquet numbers them. */
typedef enum fl_compression {
    FL_UNCOMPRESSED = 0,
    FL_SNAPPY = 1,
    FL_GZIP = 2,
    FL_BROTLI = 4,
    FL_LZ4_HADOOP = 5,
    FL_ZSTD = 6,
    FL_LZ4 = 7,
} fl_compression;

/* False if the format cannot compress so well, so that a damaged size costs no memory. */
bool fl_can_expand(fl_compression compression, int64_t stored_size, int64_t size);
/* The result must have exactly `size` bytes. */
FL_CHECKED fl_status fl_decompress(fl_compression compression, fl_bytes in, uint8_t *out,
                                   size_t size, fl_error *error);

/* A gzip or zstd stream of any number of members, a piece at a time. */
typedef struct fl_inflater fl_inflater;

/* NULL if memory ran out. */
fl_inflater *fl_inflater_create(fl_compression compression);
void fl_inflater_destroy(fl_inflater *inflater);
/* Takes from `in` until it is empty or `*size` bytes are out, and sets `*size` to those that are.
 */
FL_CHECKED fl_status fl_inflate(fl_inflater *inflater, fl_bytes *in, uint8_t *out, size_t *size,
                                fl_error *error);
/* Whether the last member is complete, and its checksum right. */
bool fl_inflater_is_done(const fl_inflater *inflater);
