#include "kernels/padding/stream.h"

#include <string.h>

void fl_stream_flush(fl_stream *stream) {
    /* Only the start of the block can lie inside a line. */
    size_t head = -(uintptr_t)stream->out % FL_CACHE_LINE;
    size_t lines = (stream->gathered - head) / FL_CACHE_LINE, size = head + lines * FL_CACHE_LINE;
    if (head > 0)
        memcpy(stream->out, stream->buffer, head);
    fl_best_kernels()->copy_past_cache(stream->out + head, stream->buffer + head, lines);
    stream->out += size;
    stream->gathered -= size;
    memmove(stream->buffer, stream->buffer + size, stream->gathered);
}

void fl_stream_close(fl_stream *stream) {
    if (stream->is_direct)
        return;
    memcpy(stream->out, stream->buffer, stream->gathered);
    fl_best_kernels()->finish_stores();
}
