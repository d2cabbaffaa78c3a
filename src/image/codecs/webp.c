/* The WebP codec, which uses libwebp. An animation gives its first frame.
 *
 * libwebp must decode everything above a region, but converts only the region to RGBA, and can stop
 * below it. A WebP has no checksum, so damage shows only when the data runs out before the last
 * row. A file is therefore decoded to its last row the first time. A note in the cache folder then
 * records that it is sound, and later crops stop early.
 *
 * Resizing the Y, U and V planes and converting the result would save a few percent. But
 * saturated colours ring out of range, and unless they are clipped first, red letters on white
 * differ from Pillow's by four levels. */
#include <errno.h>
#include <string.h>
#include <webp/decode.h>
#include <webp/demux.h>

#include "base/bytes.h"
#include "base/numbers.h"
#include "image/codecs/codec.h"
#include "image/codecs/orientation.h"

/* A smaller frame saves too little to be worth an entry in the index. */
#define SMALLEST_INDEXED_FRAME (4 * FL_KIB)
enum { BAND_BYTES_FOR_EACH_COLUMN = 128 };

static fl_status open_container(const fl_image *image, WebPDemuxer **out, fl_error *error) {
    if ((size_t)fl_load_le32(image->data + 4) + 8 > image->size)
        return FL_TRUNCATED(error, "WebP");
    errno = 0;
    *out = WebPDemux(&(WebPData){image->data, image->size});
    if (!*out && errno == ENOMEM)
        return FL_OUT_OF_MEMORY(error);
    return *out ? FL_OK : FL_DAMAGED(error, "WebP", "its chunks cannot be read");
}

/* Returns the first chunk of this type, or no bytes if there is none. */
static fl_bytes find_chunk(const WebPDemuxer *container, const char *type) {
    WebPChunkIterator found;
    fl_bytes chunk = {0};
    if (WebPDemuxGetChunk(container, type, 1, &found))
        chunk = (fl_bytes){found.chunk.bytes, found.chunk.size};
    WebPDemuxReleaseChunkIterator(&found);
    return chunk;
}

static fl_status inspect_webp(fl_image *image, fl_error *error) {
    WebPDemuxer *container;
    FL_TRY(open_container(image, &container, error));
    image->width = WebPDemuxGetI(container, WEBP_FF_CANVAS_WIDTH);
    image->height = WebPDemuxGetI(container, WEBP_FF_CANVAS_HEIGHT);
    bool has_alpha = WebPDemuxGetI(container, WEBP_FF_FORMAT_FLAGS) & ALPHA_FLAG;
    image->stored = fl_plain_samples(FL_UINT8, has_alpha ? 4 : 3);
    image->orientation =
        fl_find_orientation(find_chunk(container, "EXIF"), find_chunk(container, "XMP "));
    WebPDemuxDelete(container);
    return FL_OK;
}

/* ---- Decoding a frame */

/* A frame's first chunk is "VP8L" if it is lossless, "ALPH" if it is lossy with alpha, and
 * otherwise "VP8 ". */
static bool begins_with(const WebPIterator *frame, const char *type) {
    return memcmp(frame->fragment.bytes, type, 4) == 0;
}

/* libwebp always holds a band of rows. It decodes lossless data into a whole RGBA image of its own.
 * Alpha is lossless data too, and is then copied to a plane. */
static int64_t working_memory(const WebPIterator *frame) {
    int64_t pixel_size = begins_with(frame, "VP8L")   ? FL_PIXEL_BYTES
                         : begins_with(frame, "ALPH") ? FL_PIXEL_BYTES + 1
                                                      : 0;
    return frame->width * (BAND_BYTES_FOR_EACH_COLUMN + frame->height * pixel_size);
}

/* `crop` is in the frame's coordinates, and must start at even ones. */
static fl_status decode_crop(const WebPIterator *frame, fl_region crop, WebPRGBABuffer out,
                             fl_budget *budget, fl_error *error) {
    WebPDecoderConfig config;
    if (!WebPInitDecoderConfig(&config))
        return FL_FAIL(error, FL_ERROR_IO,
                       "libwebp is not the version that Feedline was built with");
    config.output.colorspace = MODE_RGBA;
    config.output.is_external_memory = 1;
    config.output.u.RGBA = out;
    config.options.use_cropping = 1;
    config.options.crop_left = (int)crop.x;
    config.options.crop_top = (int)crop.y;
    config.options.crop_width = (int)crop.width;
    config.options.crop_height = (int)crop.height;
    FL_TRY(fl_budget_charge(budget, working_memory(frame), error));
    /* libwebp reports "out of memory" for some damaged files too. The errno that malloc sets tells
     * the two cases apart. */
    errno = 0;
    VP8StatusCode result = WebPDecode(frame->fragment.bytes, frame->fragment.size, &config);
    bool is_out_of_memory = result == VP8_STATUS_OUT_OF_MEMORY && errno == ENOMEM;
    fl_budget_refund(budget, working_memory(frame));
    if (is_out_of_memory)
        return FL_OUT_OF_MEMORY(error);
    return result == VP8_STATUS_OK ? FL_OK
                                   : FL_DAMAGED(error, "WebP", "its pixels cannot be decoded");
}

/* Describes the pixels' buffer from row `y` and column `x` onwards. */
static WebPRGBABuffer buffer_from(const fl_pixels *pixels, int x, int y) {
    size_t offset = (size_t)y * pixels->stride + (size_t)x * FL_PIXEL_BYTES;
    return (WebPRGBABuffer){pixels->buffer->data + offset, (int)pixels->stride,
                            pixels->buffer->size - offset};
}

/* A frame of an animation may cover only a part of the image. The rest is transparent. */
static fl_status decode_partial_frame(const fl_image *image, const WebPIterator *frame,
                                      const fl_decode_request *request, fl_pixels *out,
                                      fl_error *error) {
    fl_region whole = {0, 0, image->width, image->height};
    FL_TRY(fl_pixels_create(out, whole, request->region, request->budget, error));
    memset(out->buffer->data, 0, out->buffer->size);
    return decode_crop(frame, (fl_region){0, 0, frame->width, frame->height},
                       buffer_from(out, frame->x_offset, frame->y_offset), request->budget, error);
}

/* Widens a region so that its pixels equal the same part of the whole image.
 *
 * Chroma is interpolated from neighbouring samples, which takes a pixel to spare on each side. An
 * alpha chunk is decoded from the top. Its horizontal filter predicts each row's first value from
 * the row above, but libwebp can skip the rows above a crop and then gives the wrong alpha. */
static fl_region add_margin(const WebPIterator *frame, fl_region region) {
    int64_t left = fl_max(region.x - 1, 0) / 2 * 2;
    int64_t top = begins_with(frame, "ALPH") ? 0 : fl_max(region.y - 1, 0) / 2 * 2;
    return (fl_region){left, top, fl_min(region.x + region.width + 1, frame->width) - left,
                       fl_min(region.y + region.height + 1, frame->height) - top};
}

/* Releases of libwebp may differ in the damage that they notice, so each has its own notes. */
static fl_cache_key key_of_note(const WebPIterator *frame) {
    int release = WebPGetDecoderVersion();
    fl_cache_key key = fl_cache_key_add((fl_cache_key){0}, &release, sizeof release);
    return fl_cache_key_add(key, frame->fragment.bytes, frame->fragment.size);
}

static fl_status decode_full_frame(const fl_image *image, const WebPIterator *frame,
                                   const fl_decode_request *request, fl_pixels *out,
                                   fl_error *error) {
    fl_region crop = add_margin(frame, request->region), to_last_row = crop;
    to_last_row.height = image->height - crop.y;
    /* The size is the same whatever the index says, so that the cache does not decide whether an
     * image fits in the budget. */
    FL_TRY(fl_pixels_create(out, to_last_row, request->region, request->budget, error));
    WebPRGBABuffer pixels = buffer_from(out, 0, 0);
    fl_kv *index = request->indexes ? request->indexes->kv : NULL;
    if (!index || frame->fragment.size < SMALLEST_INDEXED_FRAME)
        return decode_crop(frame, to_last_row, pixels, request->budget, error);

    fl_cache_key key = key_of_note(frame);
    uint8_t unused = 0; /* The key's presence is the whole note. */
    if (fl_kv_find(index, key, &unused, sizeof unused))
        return decode_crop(frame, crop, pixels, request->budget, error);
    FL_TRY(decode_crop(frame, to_last_row, pixels, request->budget, error));
    fl_kv_add(index, key, &(uint8_t){0}, sizeof unused);
    return FL_OK;
}

static fl_status decode_webp(const fl_image *image, const fl_decode_request *request,
                             fl_pixels *out, fl_error *error) {
    WebPDemuxer *container;
    FL_TRY(open_container(image, &container, error));
    WebPIterator frame;
    fl_status status;
    if (!WebPDemuxGetFrame(container, 1, &frame))
        status = FL_DAMAGED(error, "WebP", "it has no frame");
    else if (frame.width == image->width && frame.height == image->height)
        status = decode_full_frame(image, &frame, request, out, error);
    else
        status = decode_partial_frame(image, &frame, request, out, error);
    WebPDemuxReleaseIterator(&frame);
    WebPDemuxDelete(container);
    return status;
}

const fl_codec fl_webp_codec = {.inspect = inspect_webp, .decode = decode_webp};
