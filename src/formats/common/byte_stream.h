/* A file from front to back, inflated if it is gzip or zstd. What is skipped is not read if it can
 * be helped. */
#pragma once

#include "formats/common/compression.h"
#include "io/store.h"

typedef struct fl_byte_stream {
    fl_storage *storage;
    fl_object file;
    fl_compression compression;
    fl_inflater *inflater; /* NULL without one */
    int64_t position;      /* of the next byte that is given */
    int64_t next_read;     /* in the file */
    fl_buffer *buffer;
    fl_bytes unread;
} fl_byte_stream;

/* It must be closed on failure too. */
FL_CHECKED fl_status fl_byte_stream_open(fl_byte_stream *stream, fl_storage *storage,
                                         fl_object file, fl_error *error);
void fl_byte_stream_close(fl_byte_stream *stream);
/* Both stop short at the end, which `position` shows. */
FL_CHECKED fl_status fl_byte_stream_read(fl_byte_stream *stream, void *out, size_t size,
                                         fl_error *error);
FL_CHECKED fl_status fl_byte_stream_skip(fl_byte_stream *stream, int64_t size, fl_error *error);
