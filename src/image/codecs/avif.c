/* The AVIF codec, which uses the system's libavif. An animation gives its first frame, and the
 * whole of that frame is decoded.
 *
 * The library is loaded on first use, because it brings several large AV1 codecs with it. Its
 * structs change between releases, so FL_AVIF_LIBRARY names the release whose header is compiled
 * here. */
#include <avif/avif.h>
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>

#include "base/input_limits.h"
#include "base/numbers.h"
#include "image/codecs/codec.h"

#define FUNCTIONS(X)                                                                               \
    X(DecoderCreate)                                                                               \
    X(DecoderDestroy)                                                                              \
    X(DecoderSetIOMemory)                                                                          \
    X(DecoderParse)                                                                                \
    X(DecoderNextImage)                                                                            \
    X(RGBImageSetDefaults)                                                                         \
    X(ImageYUVToRGB)                                                                               \
    X(ResultToString)

#define DECLARE(name) __typeof__(avif##name) *(name);
static struct {
    FUNCTIONS(DECLARE)
} avif;

static pthread_once_t loading = PTHREAD_ONCE_INIT;
static bool is_loaded;

static void load(void) {
    void *library = dlopen(FL_AVIF_LIBRARY, RTLD_NOW | RTLD_LOCAL);
#define AND_FIND(name) &&(*(void **)&avif.name = dlsym(library, "avif" #name))
    is_loaded = library FUNCTIONS(AND_FIND);
}

/* libavif has no one result for a lack of memory, but the errno that malloc sets tells. */
static fl_status check(const avifDecoder *decoder, avifResult result, fl_error *error) {
    if (result == AVIF_RESULT_OK)
        return FL_OK;
    if (errno == ENOMEM)
        return FL_OUT_OF_MEMORY(error);
    if (result == AVIF_RESULT_TRUNCATED_DATA)
        return FL_TRUNCATED(error, "AVIF");
    return FL_FAIL(error, FL_ERROR_DATA, "the AVIF cannot be decoded: %s",
                   *decoder->diag.error ? decoder->diag.error : avif.ResultToString(result));
}

/* Reads the file's boxes. The caller destroys `*out` if it is set, even after a failure. */
static fl_status parse(const fl_image *image, avifDecoder **out, fl_error *error) {
    pthread_once(&loading, load);
    if (!is_loaded)
        return FL_FAIL(error, FL_ERROR_IO,
                       "this build of Feedline reads AVIF with " FL_AVIF_LIBRARY
                       ", which was not found. Install it, or build Feedline from source against "
                       "your libavif; on Debian or Ubuntu: sudo apt-get install libavif-dev");
    avifDecoder *decoder = *out = avif.DecoderCreate();
    if (!decoder)
        return FL_OUT_OF_MEMORY(error);
    decoder->maxThreads = 1;
    decoder->ignoreExif = decoder->ignoreXMP = AVIF_TRUE;
    decoder->strictFlags = AVIF_STRICT_DISABLED; /* Common encoders have broken these rules. */
    errno = 0;
    FL_TRY(check(decoder, avif.DecoderSetIOMemory(decoder, image->data, image->size), error));
    return check(decoder, avif.DecoderParse(decoder), error);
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

static fl_status inspect_avif(fl_image *image, fl_error *error) {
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
        avif.DecoderDestroy(decoder);
    return status;
}

static fl_status decode_frame(avifDecoder *decoder, const fl_image *image, fl_sample_format format,
                              const fl_pixels *out, fl_error *error) {
    uint32_t depth = decoder->image->depth;
    decoder->imageSizeLimit =
        (uint32_t)fl_min(decoder->imageSizeLimit, fl_limit_value(FL_LIMIT_PIXELS));
    FL_TRY(check(decoder, avif.DecoderNextImage(decoder), error));
    avifRGBImage rgb;
    avif.RGBImageSetDefaults(&rgb, decoder->image);
    if (rgb.width != image->width || rgb.height != image->height || rgb.depth != depth)
        return FL_DAMAGED(error, "AVIF", "its frame does not match its header");
    rgb.depth = format.dtype == FL_UINT8 ? 8 : depth;
    rgb.format = format.has_alpha ? AVIF_RGB_FORMAT_RGBA : AVIF_RGB_FORMAT_RGB;
    rgb.pixels = out->buffer->data;
    rgb.rowBytes = (uint32_t)out->stride;
    return check(decoder, avif.ImageYUVToRGB(decoder->image, &rgb), error);
}

static fl_status decode_as(fl_sample_format format, const fl_image *image,
                           const fl_decode_request *request, fl_pixels *out, fl_error *error) {
    fl_region whole = {0, 0, image->width, image->height};
    FL_TRY(fl_samples_create(out, whole, request->region, fl_pixel_size(format), request->budget,
                             error));
    /* The AV1 decoder holds a frame, and libavif may hold another to assemble a grid. */
    int64_t working_memory = 2 * image->width * image->height * fl_pixel_size(image->stored);
    FL_TRY(fl_budget_charge(request->budget, working_memory, error));
    avifDecoder *decoder = NULL;
    fl_status status = parse(image, &decoder, error);
    if (status == FL_OK)
        status = decode_frame(decoder, image, format, out, error);
    if (decoder)
        avif.DecoderDestroy(decoder);
    fl_budget_refund(request->budget, working_memory);
    return status;
}

static fl_status decode_avif(const fl_image *image, const fl_decode_request *request,
                             fl_pixels *out, fl_error *error) {
    return decode_as(fl_plain_samples(FL_UINT8, FL_PIXEL_BYTES), image, request, out, error);
}

static fl_status decode_avif_samples(const fl_image *image, const fl_decode_request *request,
                                     fl_pixels *out, fl_error *error) {
    return decode_as(image->stored, image, request, out, error);
}

const fl_codec fl_avif_codec = {
    .inspect = inspect_avif, .decode = decode_avif, .decode_samples = decode_avif_samples};
