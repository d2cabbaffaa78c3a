#include "io/web/content_coding.h"

#include <brotli/decode.h>
#include <string.h>
#include <strings.h>
#define ZLIB_CONST
#include <zlib.h>
#include <zstd.h>
#include <zstd_errors.h>

#include "base/input_limits.h"
#include "base/numbers.h"
#include "base/threads/cancel_scope.h"

/* ---- Decoders. Each decodes all of `in`, and sets `size` to the size of the result. */

typedef enum outcome { DECODED, NEEDS_ROOM, DAMAGED, NO_MEMORY } outcome;

typedef outcome decoder(const fl_buffer *in, const fl_buffer *out, size_t *size);

/* `format` is zlib's windowBits. A gzip file may have several members. */
static outcome decode_with_zlib(const fl_buffer *in, const fl_buffer *out, size_t *size,
                                int format) {
    z_stream stream = {.next_in = in->data, .next_out = out->data};
    if (inflateInit2(&stream, format) != Z_OK)
        return NO_MEMORY;
    int code = Z_OK;
    while (code == Z_OK) {
        stream.avail_in = (uInt)fl_min(in->data + in->size - stream.next_in, FL_GIB);
        stream.avail_out = (uInt)fl_min(out->data + out->size - stream.next_out, FL_GIB);
        code = inflate(&stream, Z_NO_FLUSH);
        if (code == Z_STREAM_END && stream.next_in < in->data + in->size)
            code = format > MAX_WBITS ? inflateReset(&stream) : Z_DATA_ERROR;
    }
    inflateEnd(&stream);
    *size = (size_t)(stream.next_out - out->data);
    if (code == Z_STREAM_END)
        return DECODED;
    if (code == Z_MEM_ERROR)
        return NO_MEMORY;
    return code == Z_BUF_ERROR && *size == out->size ? NEEDS_ROOM : DAMAGED;
}

static outcome decode_gzip(const fl_buffer *in, const fl_buffer *out, size_t *size) {
    return decode_with_zlib(in, out, size, 16 + MAX_WBITS);
}

/* The standard asks for zlib's header and checksum, but some servers send the bare stream. */
static outcome decode_deflate(const fl_buffer *in, const fl_buffer *out, size_t *size) {
    bool has_header = in->size >= 2 && (in->data[0] & 0x0f) == Z_DEFLATED &&
                      (in->data[0] * 256 + in->data[1]) % 31 == 0;
    return decode_with_zlib(in, out, size, has_header ? MAX_WBITS : -MAX_WBITS);
}

static outcome decode_brotli(const fl_buffer *in, const fl_buffer *out, size_t *size) {
    BrotliDecoderState *state = BrotliDecoderCreateInstance(NULL, NULL, NULL);
    if (!state)
        return NO_MEMORY;
    const uint8_t *from = in->data;
    uint8_t *to = out->data;
    size_t left = in->size, room = out->size;
    BrotliDecoderResult result =
        BrotliDecoderDecompressStream(state, &left, &from, &room, &to, NULL);
    BrotliDecoderDestroyInstance(state);
    *size = out->size - room;
    if (result == BROTLI_DECODER_RESULT_NEEDS_MORE_OUTPUT)
        return NEEDS_ROOM;
    return result == BROTLI_DECODER_RESULT_SUCCESS && left == 0 ? DECODED : DAMAGED;
}

static outcome decode_zstd(const fl_buffer *in, const fl_buffer *out, size_t *size) {
    *size = ZSTD_decompress(out->data, out->size, in->data, in->size);
    switch (ZSTD_getErrorCode(*size)) {
    case ZSTD_error_no_error: return in->size > 0 ? DECODED : DAMAGED;
    case ZSTD_error_dstSize_tooSmall: return NEEDS_ROOM;
    case ZSTD_error_memory_allocation: return NO_MEMORY;
    default: return DAMAGED;
    }
}

/* ---- Choosing a decoder and its room */

typedef struct coding {
    const char *name;
    decoder *decode; /* NULL if the body is the file as it is. */
} coding;

/* The last four are no codings at all, but misconfigured servers and uploads send them. */
static const coding known[] = {
    {"gzip", decode_gzip},
    {"x-gzip", decode_gzip},
    {"deflate", decode_deflate},
    {"br", decode_brotli},
    {"zstd", decode_zstd},
    {"identity"},
    {"none"},
    {"binary"},
    {"utf-8"},
    {"aws-chunked"},
};

/* No coding states the decoded size reliably. The room doubles until the result fits, so all the
 * attempts together take less than three times as long as the last one. */
static fl_status decode(const coding *coding, fl_budget *budget, fl_buffer **body,
                        fl_error *error) {
    int64_t most =
        fl_min(fl_limit_value(FL_LIMIT_DOWNLOAD), fl_limit_value(FL_LIMIT_UNSIZED_DOWNLOAD));
    for (int64_t room = 2 * (int64_t)(*body)->size + 16 * FL_KIB;; room *= 2) {
        room = fl_min(room, most + 1);
        fl_buffer *decoded;
        FL_TRY(fl_check_wanted(error));
        FL_TRY(fl_buffer_create(budget, room, &decoded, error));
        size_t size = 0;
        outcome outcome = coding->decode(*body, decoded, &size);
        if (outcome == DECODED && (int64_t)size <= most) {
            decoded->size = size;
            fl_buffer_release(*body);
            *body = decoded;
            return FL_OK;
        }
        fl_buffer_release(decoded);
        if (outcome == NO_MEMORY)
            return FL_OUT_OF_MEMORY(error);
        if (outcome == DAMAGED)
            return FL_FAIL(error, FL_ERROR_DATA,
                           "the answer's Content-Encoding is %s, but it is damaged or cut short",
                           coding->name);
        FL_TRY(fl_limit_check(FL_LIMIT_DOWNLOAD, room, "its decoded size", error));
        FL_TRY(fl_limit_check(FL_LIMIT_UNSIZED_DOWNLOAD, room, "its decoded size", error));
    }
}

static fl_status undo(const char *name, size_t length, fl_budget *budget, fl_buffer **body,
                      fl_error *error) {
    for (const coding *coding = known; coding < known + FL_COUNT(known); coding++)
        if (strlen(coding->name) == length && strncasecmp(coding->name, name, length) == 0)
            return coding->decode ? decode(coding, budget, body, error) : FL_OK;
    /* The name is the server's text, so the message stops at anything that is not a plain word. */
    size_t shown = strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-");
    return FL_FAIL(error, FL_ERROR_DATA,
                   "the answer's Content-Encoding, \"%.*s\", cannot be decoded", (int)shown, name);
}

fl_status fl_content_decode(const char *codings, fl_budget *budget, fl_buffer **body,
                            fl_error *error) {
    for (size_t end = strlen(codings); end > 0;) {
        size_t start = end;
        while (start > 0 && !strchr(", \t", codings[start - 1]))
            start--;
        if (start < end)
            FL_TRY(undo(codings + start, end - start, budget, body, error));
        end = start > 0 ? start - 1 : 0;
    }
    return FL_OK;
}
