#include "formats/common/compression.h"

#include <brotli/decode.h>
#include <lz4.h>
#include <snappy-c.h>
#include <stdlib.h>
#include <string.h>
#define ZLIB_CONST
#include <zlib.h>
#include <zstd.h>
#include <zstd_errors.h>

#include "base/numbers.h"

#define DAMAGED(error) FL_FAIL(error, FL_ERROR_DATA, "the compressed data is damaged")

struct fl_inflater {
    ZSTD_DStream *zstd; /* NULL for gzip */
    z_stream stream;
    bool between_members;
    bool stops_at_restarts, is_at_restart;
    /* True while zlib sees bare deflate data, because the inflater began inside a gzip member. */
    bool is_resumed;
    int64_t trailer_left; /* the bytes of that member's trailer that have yet to be passed over */
};

enum { GZIP_OR_ZLIB = 32 + MAX_WBITS, GZIP_TRAILER_SIZE = 8 };

fl_inflater *fl_inflater_create(fl_compression compression) {
    fl_inflater *inflater = calloc(1, sizeof *inflater);
    if (inflater &&
        (compression == FL_ZSTD ? (inflater->zstd = ZSTD_createDStream()) != NULL
                                : inflateInit2(&inflater->stream, GZIP_OR_ZLIB) == Z_OK))
        return inflater;
    free(inflater);
    return NULL;
}

void fl_inflater_destroy(fl_inflater *inflater) {
    if (inflater && inflater->zstd)
        ZSTD_freeDStream(inflater->zstd);
    else if (inflater)
        inflateEnd(&inflater->stream);
    free(inflater);
}

bool fl_inflater_is_done(const fl_inflater *inflater) { return inflater->between_members; }

static fl_status check_zstd(size_t result, fl_error *error) {
    if (ZSTD_getErrorCode(result) == ZSTD_error_memory_allocation)
        return FL_OUT_OF_MEMORY(error);
    return ZSTD_isError(result) ? FL_FAIL(error, FL_ERROR_DATA, "the zstd data cannot be read: %s",
                                          ZSTD_getErrorName(result))
                                : FL_OK;
}

static fl_status inflate_zstd(fl_inflater *inflater, fl_bytes *in, ZSTD_outBuffer *out,
                              fl_error *error) {
    while (out->pos < out->size && !(inflater->between_members && in->size == 0)) {
        ZSTD_inBuffer taken = {in->data, in->size, 0};
        size_t before = out->pos, wanted = ZSTD_decompressStream(inflater->zstd, out, &taken);
        FL_TRY(check_zstd(wanted, error));
        fl_bytes_take(in, taken.pos);
        inflater->between_members = wanted == 0;
        inflater->is_at_restart = inflater->stops_at_restarts && wanted == 0;
        if (inflater->is_at_restart || (taken.pos == 0 && out->pos == before))
            break;
    }
    return FL_OK;
}

static bool begin_next_member(fl_inflater *inflater) {
    inflater->trailer_left = inflater->is_resumed ? GZIP_TRAILER_SIZE : 0;
    inflater->is_resumed = false;
    return inflateReset2(&inflater->stream, GZIP_OR_ZLIB) == Z_OK;
}

/* zlib sets the first flag after a header or a block, and the second in a member's last block. */
static bool is_before_block(const z_stream *stream) {
    enum { AT_BOUNDARY = 128, IN_LAST_BLOCK = 64 };
    return (stream->data_type & (AT_BOUNDARY | IN_LAST_BLOCK)) == AT_BOUNDARY;
}

fl_status fl_inflate(fl_inflater *inflater, fl_bytes *in, uint8_t *out, size_t *size,
                     fl_error *error) {
    inflater->is_at_restart = false;
    if (inflater->zstd) {
        ZSTD_outBuffer made = {out, *size, 0};
        fl_status status = inflate_zstd(inflater, in, &made, error);
        *size = made.pos;
        return status;
    }
    z_stream *stream = &inflater->stream;
    size_t room = *size;
    for (*size = 0; !inflater->is_at_restart;) {
        for (; inflater->trailer_left > 0 && in->size > 0; inflater->trailer_left--)
            fl_bytes_take(in, 1);
        /* Some tools pad the file with zeros after the last member. */
        while (inflater->between_members && in->size > 0 && in->data[0] == 0)
            fl_bytes_take(in, 1);
        if (inflater->between_members && in->size == 0)
            return FL_OK;
        stream->next_in = in->data;
        stream->avail_in = (unsigned)fl_min((int64_t)in->size, FL_GIB);
        stream->next_out = out + *size;
        stream->avail_out = (unsigned)fl_min((int64_t)(room - *size), FL_GIB);
        int result = inflate(stream, inflater->stops_at_restarts ? Z_BLOCK : Z_NO_FLUSH);
        fl_bytes_take(in, (size_t)(stream->next_in - in->data));
        *size = (size_t)(stream->next_out - out);
        inflater->between_members = result == Z_STREAM_END;
        if (result == Z_BUF_ERROR)
            return FL_OK;
        if (result == Z_MEM_ERROR)
            return FL_OUT_OF_MEMORY(error);
        if (result == Z_STREAM_END ? !begin_next_member(inflater) : result != Z_OK)
            return FL_FAIL(error, FL_ERROR_DATA, "the gzip data is damaged");
        inflater->is_at_restart =
            inflater->stops_at_restarts && result == Z_OK && is_before_block(stream);
    }
    return FL_OK;
}

void fl_inflater_stop_at_restarts(fl_inflater *inflater) { inflater->stops_at_restarts = true; }

bool fl_inflater_is_at_restart(const fl_inflater *inflater) { return inflater->is_at_restart; }

/* A member's first restarts have less than a whole window, so theirs are padded at the front. */
void fl_inflater_save_gzip(fl_inflater *inflater, fl_gzip_restart *out) {
    unsigned size = 0;
    *out = (fl_gzip_restart){.bits = inflater->stream.data_type & 7};
    inflateGetDictionary(&inflater->stream, NULL, &size);
    inflateGetDictionary(&inflater->stream, out->window + FL_GZIP_WINDOW - size, &size);
}

fl_status fl_inflater_resume_gzip(fl_inflater *inflater, const fl_gzip_restart *restart,
                                  fl_bytes *in, fl_error *error) {
    z_stream *stream = &inflater->stream;
    const uint8_t *shared = restart->bits > 0 ? fl_bytes_take(in, 1) : NULL;
    inflater->is_resumed = true;
    int result = inflateReset2(stream, -MAX_WBITS);
    if (result == Z_OK && shared)
        result = inflatePrime(stream, restart->bits, *shared >> (8 - restart->bits));
    if (result == Z_OK)
        result = inflateSetDictionary(stream, restart->window, FL_GZIP_WINDOW);
    return result == Z_OK ? FL_OK : FL_OUT_OF_MEMORY(error);
}

fl_status fl_compress_zstd(fl_bytes in, fl_vector *out, fl_error *error) {
    size_t room = ZSTD_compressBound(in.size);
    void *frame = fl_vector_extend(out, room);
    if (!frame)
        return FL_OUT_OF_MEMORY(error);
    size_t size = ZSTD_compress(frame, room, in.data, in.size, 1);
    FL_TRY(check_zstd(size, error));
    out->size -= room - size;
    return FL_OK;
}

static fl_status inflate_all(fl_bytes in, uint8_t *out, size_t size, fl_error *error) {
    fl_inflater *inflater = fl_inflater_create(FL_GZIP);
    if (!inflater)
        return FL_OUT_OF_MEMORY(error);
    size_t got = size;
    fl_status status = fl_inflate(inflater, &in, out, &got, error);
    if (status == FL_OK && (got != size || !fl_inflater_is_done(inflater)))
        status = FL_FAIL(error, FL_ERROR_DATA, "the gzip data is damaged");
    fl_inflater_destroy(inflater);
    return status;
}

static bool expand_lz4(fl_bytes in, uint8_t *out, size_t size) {
    return in.size <= INT32_MAX && size <= INT32_MAX &&
           LZ4_decompress_safe((const char *)in.data, (char *)out, (int)in.size, (int)size) ==
               (int)size;
}

/* Hadoop's framing is a series of LZ4 blocks. Each is preceded by its expanded size and its stored
 * size, both big-endian. */
static bool expand_hadoop_lz4(fl_bytes in, uint8_t *out, size_t size) {
    for (const uint8_t *sizes; in.size > 0 && (sizes = fl_bytes_take(&in, 8));) {
        size_t whole = fl_load_be32(sizes), stored = fl_load_be32(sizes + 4);
        fl_bytes block = {fl_bytes_take(&in, stored), stored};
        if (!block.data || whole > size || !expand_lz4(block, out, whole))
            return false;
        out += whole;
        size -= whole;
    }
    return size == 0;
}

static fl_status expand_brotli(fl_bytes in, uint8_t *out, size_t size, fl_error *error) {
    BrotliDecoderState *decoder = BrotliDecoderCreateInstance(NULL, NULL, NULL);
    if (!decoder)
        return FL_OUT_OF_MEMORY(error);
    bool finished = BrotliDecoderDecompressStream(decoder, &in.size, &in.data, &size, &out, NULL) ==
                    BROTLI_DECODER_RESULT_SUCCESS;
    BrotliDecoderErrorCode code = BrotliDecoderGetErrorCode(decoder);
    BrotliDecoderDestroyInstance(decoder);
    if (code >= BROTLI_DECODER_ERROR_ALLOC_BLOCK_TYPE_TREES &&
        code <= BROTLI_DECODER_ERROR_ALLOC_CONTEXT_MODES)
        return FL_OUT_OF_MEMORY(error);
    return finished && size == 0 ? FL_OK : DAMAGED(error);
}

bool fl_can_expand(fl_compression compression, int64_t stored_size, int64_t size) {
    int64_t ratio = compression == FL_SNAPPY ? 32 : compression == FL_ZSTD ? 1 << 16 : 1 << 11;
    return compression == FL_BROTLI || size / ratio <= stored_size;
}

fl_status fl_decompress(fl_compression compression, fl_bytes in, uint8_t *out, size_t size,
                        fl_error *error) {
    size_t got = size;
    bool sound;
    switch (compression) {
    case FL_GZIP: return inflate_all(in, out, size, error);
    case FL_SNAPPY:
        sound = snappy_uncompress((const char *)in.data, in.size, (char *)out, &got) == SNAPPY_OK;
        break;
    case FL_BROTLI: return expand_brotli(in, out, size, error);
    case FL_ZSTD:
        got = ZSTD_decompress(out, size, in.data, in.size);
        FL_TRY(check_zstd(got, error));
        sound = true;
        break;
    /* Some writers used this codec number for plain LZ4 blocks, without Hadoop's framing. */
    case FL_LZ4_HADOOP:
        sound = expand_hadoop_lz4(in, out, size) || expand_lz4(in, out, size);
        break;
    case FL_LZ4: sound = expand_lz4(in, out, size); break;
    default:
        return FL_FAIL(error, FL_ERROR_DATA, "compression number %d%s cannot be read",
                       (int)compression, (int)compression == 3 ? ", LZO," : "");
    }
    return sound && got == size ? FL_OK : DAMAGED(error);
}
