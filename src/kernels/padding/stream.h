/* A stream writes a block of memory once, from its first byte to its last, in runs of any size.
 *
 * An ordinary store first fetches its cache line from memory, and the line then pushes useful data
 * out of the cache. Non-temporal stores do neither, but they are fast only on whole lines. A run of
 * a large block is therefore cut into pieces. Its whole lines are written in place with such
 * stores. Its two ends are gathered, with the ends of its neighbours, into lines of their own. */
#pragma once

#include "kernels/kernels.h"

/* A piece is short enough that its writer can prefetch the input of the next one. */
enum { FL_LARGEST_PIECE = 8192 };

typedef struct fl_stream {
    const fl_kernels *kernels;
    uint8_t *block;
    uint8_t *out;   /* Where the next byte belongs. */
    bool is_direct; /* The block is so small that it is better left in the cache. */
    /* The bytes so far of the line that `out` is in. */
    uint8_t line[FL_CACHE_LINE];
} fl_stream;

/* Writes the next `size` bytes of a run to `out`. If `past_cache` is true, they are whole lines. */
typedef void fl_piece_writer(void *context, uint8_t *out, size_t size, bool past_cache);

/* Starts to write a block of `size` bytes. */
void fl_stream_open(fl_stream *stream, void *block, int64_t size);
/* Writes the gathered line, which must end at `stream->out`. */
void fl_stream_flush(fl_stream *stream);
/* Writes what is left. Other threads may then read the block. */
void fl_stream_close(fl_stream *stream);

/* Writes a run of `size` bytes. If the block and every run are aligned to the size of an item, no
 * piece splits an item. This is inline so that `write_piece` can be. */
static inline void fl_stream_write(fl_stream *stream, fl_piece_writer *write_piece, void *context,
                                   size_t size) {
    while (size > 0) {
        size_t offset = (uintptr_t)stream->out % FL_CACHE_LINE, room = FL_CACHE_LINE - offset;
        bool is_gathered = !stream->is_direct && (offset > 0 || size < FL_CACHE_LINE);
        size_t most = is_gathered ? room : FL_LARGEST_PIECE, piece = size < most ? size : most;
        if (!stream->is_direct && !is_gathered)
            piece -= piece % FL_CACHE_LINE;
        write_piece(context, is_gathered ? stream->line + offset : stream->out, piece,
                    !stream->is_direct && !is_gathered);
        stream->out += piece;
        size -= piece;
        if (is_gathered && piece == room)
            fl_stream_flush(stream);
    }
}
