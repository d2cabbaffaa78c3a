/* The WebP codec, which uses libwebp. An animation gives its first frame. The whole image is
 * decoded, because libwebp's own cropping changes the chroma at the crop's edges. */
#include <errno.h>
#include <string.h>
#include <webp/decode.h>
#include <webp/demux.h>

#include "base/bytes.h"
#include "image/codecs/codec.h"
#include "image/codecs/orientation.h"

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

static fl_status decode_frame(const fl_image *image, const WebPIterator *frame,
                              const fl_pixels *out, fl_error *error) {
    if (frame->width != image->width || frame->height != image->height)
        memset(out->buffer->data, 0, out->buffer->size);
    size_t offset =
        (size_t)frame->y_offset * out->stride + (size_t)frame->x_offset * FL_PIXEL_BYTES;
    WebPDecoderConfig config;
    if (!WebPInitDecoderConfig(&config))
        return FL_FAIL(error, FL_ERROR_IO,
                       "libwebp is not the version that Feedline was built with");
    config.output.colorspace = MODE_RGBA;
    config.output.is_external_memory = 1;
    config.output.u.RGBA =
        (WebPRGBABuffer){out->buffer->data + offset, (int)out->stride, out->buffer->size - offset};
    /* libwebp reports "out of memory" for some damaged files too. The errno that malloc sets tells
     * the two cases apart. */
    errno = 0;
    VP8StatusCode result = WebPDecode(frame->fragment.bytes, frame->fragment.size, &config);
    if (result == VP8_STATUS_OUT_OF_MEMORY && errno == ENOMEM)
        return FL_OUT_OF_MEMORY(error);
    return result == VP8_STATUS_OK ? FL_OK
                                   : FL_DAMAGED(error, "WebP", "its pixels cannot be decoded");
}

static fl_status decode_first_frame(const fl_image *image, const fl_pixels *out, fl_error *error) {
    WebPDemuxer *container;
    FL_TRY(open_container(image, &container, error));
    WebPIterator frame;
    fl_status status = WebPDemuxGetFrame(container, 1, &frame)
                           ? decode_frame(image, &frame, out, error)
                           : FL_DAMAGED(error, "WebP", "it has no frame");
    WebPDemuxReleaseIterator(&frame);
    WebPDemuxDelete(container);
    return status;
}

static fl_status decode_webp(const fl_image *image, const fl_decode_request *request,
                             fl_pixels *out, fl_error *error) {
    fl_region whole = {0, 0, image->width, image->height};
    FL_TRY(fl_pixels_create(out, whole, request->region, request->budget, error));
    /* The lossless decoder keeps a whole image of its own. */
    int64_t working_memory = (int64_t)out->buffer->size;
    FL_TRY(fl_budget_charge(request->budget, working_memory, error));
    fl_status status = decode_first_frame(image, out, error);
    fl_budget_refund(request->budget, working_memory);
    return status;
}

const fl_codec fl_webp_codec = {.inspect = inspect_webp, .decode = decode_webp};
