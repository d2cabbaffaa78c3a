/* The AVIF codec, which uses the system's libavif. An animation gives its first frame, and the
 * whole of that frame is decoded.
 *
 * The library is loaded on first use, because it brings several large AV1 codecs with it. */
#include <pthread.h>

#include "base/input_limits.h"
#include "base/modules.h"
#include "image/avif/module.h"

static pthread_once_t loading = PTHREAD_ONCE_INIT;
static const fl_avif_module *module;
static fl_module_failure failure;

static void load(void) { module = fl_module_load("avif", "libavif.so", &failure); }

static fl_status inspect_avif(fl_image *image, fl_error *error) {
    pthread_once(&loading, load);
    if (module)
        return module->inspect(image, error);
    if (!*failure.releases)
        return FL_FAIL(error, FL_ERROR_IO,
                       "an AVIF needs libfeedline_avif_*.so, which is missing from the folder of "
                       "Feedline's library. Install Feedline again");
    return FL_FAIL(error, FL_ERROR_IO,
                   "this build of Feedline reads AVIF with libavif.so.%s, and cannot load it (%s). "
                   "On Debian 12, Ubuntu 24.04 or later: sudo apt-get install libavif-dev. With "
                   "conda's Python: conda install -c conda-forge libavif16. If yours is another "
                   "release, build Feedline from source against it",
                   failure.releases, failure.cause);
}

static fl_status decode_as(fl_sample_format format, const fl_image *image,
                           const fl_decode_request *request, fl_pixels *out, fl_error *error) {
    fl_region whole = {0, 0, image->width, image->height};
    FL_TRY(fl_samples_create(out, whole, request->region, fl_pixel_size(format), request->budget,
                             error));
    /* The AV1 decoder holds a frame, and libavif may hold another to assemble a grid. */
    int64_t working_memory = 2 * image->width * image->height * fl_pixel_size(image->stored);
    FL_TRY(fl_budget_charge(request->budget, working_memory, error));
    fl_status status = module->decode(image, format, fl_limit_value(FL_LIMIT_PIXELS), out, error);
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
