#include "kernels/padding/stream.h"

#include <string.h>

#include "base/numbers.h"

#define LARGEST_DIRECT_BLOCK (256 * FL_KIB)

void fl_stream_open(fl_stream *stream, void *block, int64_t size) {
    stream->kernels = fl_best_kernels();
    stream->block = stream->out = block;
    stream->is_direct = size <= LARGEST_DIRECT_BLOCK;
}

/* The block may begin inside its first line, and the bytes before it are not ours to write. */
void fl_stream_flush(fl_stream *stream) {
    size_t written = (size_t)(stream->out - stream->block);
    if (written < FL_CACHE_LINE)
        memcpy(stream->block, stream->line + FL_CACHE_LINE - written, written);
    else
        stream->kernels->copy_past_cache(stream->out - FL_CACHE_LINE, stream->line, 0, 1);
}

void fl_stream_close(fl_stream *stream) {
    if (stream->is_direct)
        return;
    size_t gathered = (uintptr_t)stream->out % FL_CACHE_LINE;
    memcpy(stream->out - gathered, stream->line, gathered);
    stream->kernels->finish_stores();
}
