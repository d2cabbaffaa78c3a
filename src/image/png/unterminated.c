/* The codec for a PNG that lacks its IEND chunk, and perhaps the checksums just before that chunk.
 *
 * The file has every pixel if its deflate stream reaches the end of the final block. The codec
 * inflates the stream once to find out, and then decodes a copy whose checksums are restored. */
#define ZLIB_CONST
#include <png.h>
#include <zlib.h>

#include "image/png/chunks.h"

/* What inflate() adds to `data_type` when it stops at the end of the final block. */
enum { AFTER_FINAL_BLOCK = 64 | 128 };

/* The place at which the final block ends. */
typedef struct ending {
    fl_png_chunk chunk; /* Its data stops at that place. Its type is NULL until it is found. */
    uint32_t adler;     /* The checksum of the inflated bytes, which belongs at that place. */
} ending;

/* Inflates a chunk and discards the result. Returns Z_BUF_ERROR if the stream needs more input. */
static int inflate_chunk(z_stream *stream, const fl_png_chunk *chunk, ending *end) {
    stream->next_in = chunk->data.data;
    stream->avail_in = (uInt)chunk->data.size;
    for (;;) {
        uint8_t discarded[16 * FL_KIB];
        stream->next_out = discarded;
        stream->avail_out = sizeof discarded;
        int result = inflate(stream, Z_BLOCK);
        if (!end->chunk.type && (stream->data_type & AFTER_FINAL_BLOCK) == AFTER_FINAL_BLOCK) {
            *end = (ending){*chunk, (uint32_t)stream->adler};
            end->chunk.data.size -= stream->avail_in;
        }
        if (result != Z_OK && (result != Z_BUF_ERROR || stream->avail_in == 0))
            return result;
    }
}

static fl_status find_ending(const fl_image *image, ending *end, fl_error *error) {
    z_stream stream = {0};
    if (inflateInit(&stream) != Z_OK)
        return FL_OUT_OF_MEMORY(error);
    int result = Z_BUF_ERROR;
    fl_bytes rest = fl_png_chunks(image);
    for (fl_png_chunk chunk; result == Z_BUF_ERROR && fl_png_next_chunk(&rest, &chunk);)
        if (fl_png_chunk_is(&chunk, "IDAT"))
            result = inflate_chunk(&stream, &chunk, end);
    inflateEnd(&stream);
    if (result == Z_MEM_ERROR)
        return FL_OUT_OF_MEMORY(error);
    return end->chunk.type && result != Z_DATA_ERROR ? FL_OK : FL_TRUNCATED(error, "PNG");
}

static fl_status restore(const fl_image *image, const ending *end, fl_budget *budget,
                         fl_buffer **out, fl_error *error) {
    size_t size = end->chunk.data.size, kept = (size_t)(end->chunk.data.data - image->data) + size;
    FL_TRY(fl_buffer_create(budget, (int64_t)(kept + sizeof end->adler + FL_PNG_CHECKSUM_SIZE), out,
                            error));
    memcpy((*out)->data, image->data, kept);
    uint8_t *type = (*out)->data + (end->chunk.type - image->data), *adler = (*out)->data + kept;
    png_save_uint_32(type - 4, (uint32_t)(size + sizeof end->adler));
    png_save_uint_32(adler, end->adler);
    uint8_t *checksum = adler + sizeof end->adler;
    png_save_uint_32(checksum, (uint32_t)crc32(0, type, (uInt)(checksum - type)));
    return FL_OK;
}

static fl_status decode_restored(fl_decoder *decoder, const fl_image *image,
                                 const fl_decode_request *request, fl_pixels *out,
                                 fl_error *error) {
    ending end = {0};
    FL_TRY(find_ending(image, &end, error));
    fl_buffer *copy;
    FL_TRY(restore(image, &end, request->budget, &copy, error));
    fl_image restored = *image;
    restored.data = copy->data;
    restored.size = copy->size;
    fl_status status = decoder(&restored, request, out, error);
    fl_buffer_release(copy);
    return status;
}

static fl_status decode(const fl_image *image, const fl_decode_request *request, fl_pixels *out,
                        fl_error *error) {
    return decode_restored(fl_png_codec.decode, image, request, out, error);
}

static fl_status decode_samples(const fl_image *image, const fl_decode_request *request,
                                fl_pixels *out, fl_error *error) {
    return decode_restored(fl_png_codec.decode_samples, image, request, out, error);
}

const fl_codec fl_unterminated_png_codec = {.decode = decode, .decode_samples = decode_samples};
