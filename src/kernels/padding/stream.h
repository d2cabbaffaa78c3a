/* A stream writes a block of memory once, from its first byte to its last, in pieces of any size.
 *
 * An ordinary store first fetches its cache line from memory, and the line then pushes useful data
 * out of the cache. Non-temporal stores do neither, but they are fast only on whole lines. So the
 * pieces of a large block are gathered in a small buffer, whose whole lines are written that way.
 * A small block is written directly. */
#pragma once

#include "kernels/kernels.h"

enum { FL_LARGEST_PIECE = 1024 };

typedef struct fl_stream {
    uint8_t *out; /* Where the first gathered byte belongs. */
    bool is_direct;
    size_t gathered;
    _Alignas(FL_CACHE_LINE) uint8_t buffer[2 * FL_LARGEST_PIECE];
} fl_stream;

/* Starts to write a block of `size` bytes. */
static inline void fl_stream_open(fl_stream *stream, void *block, int64_t size) {
    enum { LARGEST_DIRECT_BLOCK = 256 * 1024 };
    stream->out = block;
    stream->is_direct = size <= LARGEST_DIRECT_BLOCK;
    stream->gathered = 0;
}

/* Writes out the whole cache lines that have been gathered. There must be at least one. */
void fl_stream_flush(fl_stream *stream);

/* Returns where the caller must write the next `size` bytes, which are at most FL_LARGEST_PIECE. */
static inline uint8_t *fl_stream_extend(fl_stream *stream, size_t size) {
    if (!stream->is_direct && stream->gathered >= FL_LARGEST_PIECE)
        fl_stream_flush(stream);
    uint8_t *room = (stream->is_direct ? stream->out : stream->buffer) + stream->gathered;
    stream->gathered += size;
    return room;
}

/* Writes what is left. Other threads may then read the block. */
void fl_stream_close(fl_stream *stream);
