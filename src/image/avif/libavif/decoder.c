/* The AVIF module. It is compiled once for each release of libavif that a build supports. */
#include <avif/avif.h>
#include <errno.h>
#include <string.h>

#include "base/modules.h"
#include "base/numbers.h"
#include "image/avif/module.h"

/* libavif reports a lack of memory with various results, so this goes by the errno that malloc
 * sets. */
static fl_status check(const avifDecoder *decoder, avifResult result, fl_error *error) {
    if (result == AVIF_RESULT_OK)
        return FL_OK;
    if (errno == ENOMEM)
        return FL_OUT_OF_MEMORY(error);
    if (result == AVIF_RESULT_TRUNCATED_DATA)
        return FL_TRUNCATED(error, "AVIF");
    return FL_FAIL(error, FL_ERROR_DATA, "the AVIF cannot be decoded: %s",
                   *decoder->diag.error ? decoder->diag.error : avifResultToString(result));
}

/* Reads the file's boxes. The caller destroys `*out` if it is set, even after a failure. */
static fl_status parse(const fl_image *image, avifDecoder **out, fl_error *error) {
    avifDecoder *decoder = *out = avifDecoderCreate();
    if (!decoder)
        return FL_OUT_OF_MEMORY(error);
    decoder->maxThreads = 1;
    decoder->ignoreExif = decoder->ignoreXMP = AVIF_TRUE;
    decoder->strictFlags = AVIF_STRICT_DISABLED; /* Common encoders have broken these rules. */
    errno = 0;
    FL_TRY(check(decoder, avifDecoderSetIOMemory(decoder, image->data, image->size), error));
    return check(decoder, avifDecoderParse(decoder), error);
}

/* An AVIF is first turned anticlockwise by some right angles, and then perhaps mirrored. */
static int orientation_of(const avifImage *picture) {
    static const int orientations[3][4] = {
        {1, 8, 3, 6}, /* not mirrored */
        {4, 5, 2, 7}, /* top and bottom exchanged */
        {2, 7, 4, 5}, /* left and right exchanged */
    };
    /* `imir` has one member, whose name differs between releases. */
    int mirror = picture->transformFlags & AVIF_TRANSFORM_IMIR
                     ? 1 + *(const uint8_t *)&picture->imir % 2
                     : 0;
    int turns = picture->transformFlags & AVIF_TRANSFORM_IROT ? picture->irot.angle % 4 : 0;
    return orientations[mirror][turns];
}

static fl_status inspect(fl_image *image, fl_error *error) {
    avifDecoder *decoder = NULL;
    fl_status status = parse(image, &decoder, error);
    if (status == FL_OK) {
        image->width = decoder->image->width;
        image->height = decoder->image->height;
        image->orientation = orientation_of(decoder->image);
        image->stored = fl_plain_samples(decoder->image->depth > 8 ? FL_UINT16 : FL_UINT8,
                                         decoder->alphaPresent ? 4 : 3);
    }
    if (decoder)
        avifDecoderDestroy(decoder);
    return status;
}

static fl_status decode_frame(avifDecoder *decoder, const fl_image *image, fl_sample_format format,
                              const fl_pixels *out, fl_error *error) {
    uint32_t depth = decoder->image->depth;
    FL_TRY(check(decoder, avifDecoderNextImage(decoder), error));
    avifRGBImage rgb;
    avifRGBImageSetDefaults(&rgb, decoder->image);
    if (rgb.width != image->width || rgb.height != image->height || rgb.depth != depth)
        return FL_DAMAGED(error, "AVIF", "its frame does not match its header");
    rgb.depth = format.dtype == FL_UINT8 ? 8 : depth;
    rgb.format = format.has_alpha ? AVIF_RGB_FORMAT_RGBA : AVIF_RGB_FORMAT_RGB;
    rgb.pixels = out->buffer->data;
    rgb.rowBytes = (uint32_t)out->stride;
    return check(decoder, avifImageYUVToRGB(decoder->image, &rgb), error);
}

static fl_status decode(const fl_image *image, fl_sample_format format, int64_t most_pixels,
                        const fl_pixels *out, fl_error *error) {
    avifDecoder *decoder = NULL;
    fl_status status = parse(image, &decoder, error);
    if (status == FL_OK) {
        decoder->imageSizeLimit = (uint32_t)fl_min(decoder->imageSizeLimit, most_pixels);
        status = decode_frame(decoder, image, format, out, error);
    }
    if (decoder)
        avifDecoderDestroy(decoder);
    return status;
}

const void *fl_module_start(const char *version) {
    static const fl_avif_module module = {.inspect = inspect, .decode = decode};
    return strcmp(version, FL_VERSION) == 0 ? &module : NULL;
}
