/* Decompression, using each format's own library. A Parquet page is decompressed in one call, and a
 * gzip or zstd file a piece at a time. The libraries' working memory counts against no budget. */
#pragma once

#include "base/bytes.h"
#include "base/vector.h"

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

/* Appends `in` as one zstd frame, at the fastest usual level. */
FL_CHECKED fl_status fl_compress_zstd(fl_bytes in, fl_vector *out, fl_error *error);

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

/* ---- Restarts. A restart is a place in a stream from which a new inflater can carry on. A zstd
 * stream has one after each frame. A gzip stream has one after each deflate block, but the new
 * inflater needs the window of text that came before. */

enum { FL_GZIP_WINDOW = 32 * 1024 };

typedef struct fl_gzip_restart {
    int bits; /* how many bits of the last byte that was consumed belong to the next block */
    uint8_t window[FL_GZIP_WINDOW];
} fl_gzip_restart;

/* From now on, fl_inflate also returns at each restart. */
void fl_inflater_stop_at_restarts(fl_inflater *inflater);
/* Returns true if the latest fl_inflate returned for that reason. */
bool fl_inflater_is_at_restart(const fl_inflater *inflater);
void fl_inflater_save_gzip(fl_inflater *inflater, fl_gzip_restart *out);
/* Moves a new gzip inflater to a restart. If `bits` is not 0, `in` must begin with the byte that
 * has those bits, and the call consumes that byte. */
FL_CHECKED fl_status fl_inflater_resume_gzip(fl_inflater *inflater, const fl_gzip_restart *restart,
                                             fl_bytes *in, fl_error *error);
