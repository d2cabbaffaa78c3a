/* Decompression, using each format's own library. A Parquet page is decompressed in one call, and a
 * gzip or zstd file a piece at a time. The libraries' working memory counts against no budget. */
#pragma once

#include "base/bytes.h"
#include "base/error.h"

/* The values are the numbers that Parquet gives its codecs. */
typedef enum fl_compression {
    FL_UNCOMPRESSED = 0,
    FL_SNAPPY = 1,
    FL_GZIP = 2,
    FL_BROTLI = 4,
    FL_LZ4_HADOOP = 5,
    FL_ZSTD = 6,
    FL_LZ4 = 7,
} fl_compression;

/* Returns false if the codec could not expand `stored_size` bytes to as many as `size`. Check this
 * before allocating, so that a damaged size costs no memory. */
bool fl_can_expand(fl_compression compression, int64_t stored_size, int64_t size);
/* Decompresses all of `in` to `out`. Fails unless the result is exactly `size` bytes. */
FL_CHECKED fl_status fl_decompress(fl_compression compression, fl_bytes in, uint8_t *out,
                                   size_t size, fl_error *error);

/* Decompresses a gzip or zstd stream incrementally. The stream may have any number of members
 * (frames, in zstd). An inflater is for one thread at a time. */
typedef struct fl_inflater fl_inflater;

/* `compression` is FL_GZIP or FL_ZSTD. Returns NULL if memory ran out. */
fl_inflater *fl_inflater_create(fl_compression compression);
void fl_inflater_destroy(fl_inflater *inflater);
/* Consumes `in` until it is empty or `out` is full. On entry `*size` is the capacity of `out`, and
 * on return it is the number of bytes written. */
FL_CHECKED fl_status fl_inflate(fl_inflater *inflater, fl_bytes *in, uint8_t *out, size_t *size,
                                fl_error *error);
/* Returns true if the input so far ends with a complete member whose checksum was right. */
bool fl_inflater_is_done(const fl_inflater *inflater);
