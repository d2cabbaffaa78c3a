/* Reads a file from start to end, inflating it if its first bytes show it to be gzip or zstd.
 * Skipping avoids reading where it can, but a compressed file must be inflated even where it is
 * skipped. A stream buffers one read of up to 4 MiB, and is for one thread at a time. */
#pragma once

#include "formats/common/compression.h"
#include "io/storage.h"

typedef struct fl_byte_stream {
    fl_storage *storage;
    fl_object file;
    fl_compression compression;
    fl_inflater *inflater; /* NULL if the file is not compressed */
    int64_t position;      /* the offset of the next byte, counted in the inflated data */
    int64_t next_read;     /* the offset in the file of the next read from storage */
    fl_buffer *buffer;
    fl_bytes unread; /* the part of `buffer` that has not been consumed */
} fl_byte_stream;

/* Opens a stream, which the caller must close even on failure. `storage` and `file` are
 * borrowed. A file that is compressed with xz or bzip2 is refused. */
FL_CHECKED fl_status fl_byte_stream_open(fl_byte_stream *stream, fl_storage *storage,
                                         fl_object file, fl_error *error);
void fl_byte_stream_close(fl_byte_stream *stream);
/* Reading and skipping both stop at the end of the file without failing. The change in `position`
 * shows how far they got. A compressed file that has been cut short is an error. If the inflater
 * has been told to stop at restarts, reading stops at those too. */
FL_CHECKED fl_status fl_byte_stream_read(fl_byte_stream *stream, void *out, size_t size,
                                         fl_error *error);
FL_CHECKED fl_status fl_byte_stream_skip(fl_byte_stream *stream, int64_t size, fl_error *error);
