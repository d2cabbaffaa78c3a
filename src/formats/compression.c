#include "formats/compression.h"

#include <brotli/decode.h>
#include <lz4.h>
#include <snappy-c.h>
#include <stdlib.h>
#include <string.h>
#define ZLIB_CONST
#include <zlib.h>
#include <zstd.h>

#include "base/numbers.h"

struct fl_inflater {
    ZSTD_DStream *zstd; /* NULL for gzip */
    z_stream stream;
    bool between_members;
};

fl_inflater *fl_inflater_create(fl_compression compression) {
    enum { GZIP_OR_ZLIB = 32 + MAX_WBITS };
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

static fl_status inflate_zstd(fl_inflater *inflater, fl_bytes *in, ZSTD_outBuffer *out,
                              fl_error *error) {
    while (out->pos < out->size && !(inflater->between_members && in->size == 0)) {
        ZSTD_inBuffer taken = {in->data, in->size, 0};
        size_t before = out->pos, wanted = ZSTD_decompressStream(inflater->zstd, out, &taken);
        if (ZSTD_isError(wanted))
            return FL_FAIL(error, FL_ERROR_DATA, "the zstd data cannot be read: %s",
                           ZSTD_getErrorName(wanted));
        fl_bytes_take(in, taken.pos);
        inflater->between_members = wanted == 0;
        if (taken.pos == 0 && out->pos == before)
            break;
    }
    return FL_OK;
}

fl_status fl_inflate(fl_inflater *inflater, fl_bytes *in, uint8_t *out, size_t *size,
                     fl_error *error) {
    if (inflater->zstd) {
        ZSTD_outBuffer made = {out, *size, 0};
        fl_status status = inflate_zstd(inflater, in, &made, error);
        *size = made.pos;
        return status;
    }
    z_stream *stream = &inflater->stream;
    size_t room = *size;
    for (*size = 0;;) {
        /* Tools pad the last member with zeros. */
        while (inflater->between_members && in->size > 0 && in->data[0] == 0)
            fl_bytes_take(in, 1);
        if (inflater->between_members && in->size == 0)
            return FL_OK;
        stream->next_in = in->data;
        stream->avail_in = (unsigned)fl_min((int64_t)in->size, FL_GIB);
        stream->next_out = out + *size;
        stream->avail_out = (unsigned)fl_min((int64_t)(room - *size), FL_GIB);
        int result = inflate(stream, Z_NO_FLUSH);
        fl_bytes_take(in, (size_t)(stream->next_in - in->data));
        *size = (size_t)(stream->next_out - out);
        inflater->between_members = result == Z_STREAM_END;
        if (result == Z_BUF_ERROR)
            return FL_OK;
        if (result == Z_MEM_ERROR)
            return FL_OUT_OF_MEMORY(error);
        if (result == Z_STREAM_END ? inflateReset(stream) != Z_OK : result != Z_OK)
            return FL_FAIL(error, FL_ERROR_DATA, "the gzip data is damaged");
    }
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

/* Blocks, each after its two sizes. */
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

fl_status fl_decompress(fl_compression compression, fl_bytes in, uint8_t *out, size_t size,
                        fl_error *error) {
    size_t got = size;
    bool sound;
    switch (compression) {
    case FL_GZIP: return inflate_all(in, out, size, error);
    case FL_SNAPPY:
        sound = snappy_uncompress((const char *)in.data, in.size, (char *)out, &got) == SNAPPY_OK;
        break;
    case FL_BROTLI:
        sound =
            BrotliDecoderDecompress(in.size, in.data, &got, out) == BROTLI_DECODER_RESULT_SUCCESS;
        break;
    case FL_ZSTD: sound = ZSTD_decompress(out, size, in.data, in.size) == size; break;
    /* Some writers gave this number to plain blocks. */
    case FL_LZ4_HADOOP:
        sound = expand_hadoop_lz4(in, out, size) || expand_lz4(in, out, size);
        break;
    case FL_LZ4: sound = expand_lz4(in, out, size); break;
    default:
        return FL_FAIL(error, FL_ERROR_DATA, "compression number %d%s cannot be read",
                       (int)compression, (int)compression == 3 ? ", LZO," : "");
    }
    return sound && got == size ? FL_OK
                                : FL_FAIL(error, FL_ERROR_DATA, "the compressed data is damaged");
}
