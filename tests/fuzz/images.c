/* The fuzz targets of the image codecs other than JPEG. */
#include "base/hash.h"
#include "image/codecs/codec.h"
#include "support.h"
#include "targets.h"

/* Says whether a damaged file fails whichever crop is decoded. */
typedef enum checking { CHECKS_THE_FILE, CHECKS_THE_CROP } checking;

static fl_region random_crop(const fl_image *image) {
    fl_random random = {fl_hash_bytes(0, image->data, image->size)};
    fl_region crop = {fl_random_below(&random, image->width),
                      fl_random_below(&random, image->height)};
    crop.width = 1 + fl_random_below(&random, image->width - crop.x);
    crop.height = 1 + fl_random_below(&random, image->height - crop.y);
    return crop;
}

/* A crop has the pixels of the whole. The budget stops what would only be slow. */
static void check_crop(const fl_image *image, fl_decoder *decode, int64_t pixel_size,
                       checking checking) {
    fl_decode_request request = {{0, 0, image->width, image->height}, .shrink = 1};
    REQUIRE(fl_budget_create(16 * FL_MIB, &fl_system_allocator, &request.budget, NULL) == FL_OK);
    fl_pixels whole = {0}, part = {0};
    fl_status status = decode(image, &request, &whole, NULL);
    fl_region crop = request.region = random_crop(image);
    fl_status part_status = decode(image, &request, &part, NULL);
    if (status != FL_ERROR_MEMORY && part_status != FL_ERROR_MEMORY)
        REQUIRE(part_status == status || (checking == CHECKS_THE_CROP && part_status == FL_OK));
    for (int64_t y = 0; status == FL_OK && part_status == FL_OK && y < crop.height; y++)
        REQUIRE(memcmp(part.data + (size_t)y * part.stride,
                       whole.data + (size_t)(crop.y + y) * whole.stride + crop.x * pixel_size,
                       (size_t)(crop.width * pixel_size)) == 0);
    fl_buffer_release(whole.buffer);
    fl_buffer_release(part.buffer);
    fl_budget_release(request.budget);
}

static void check_image(fl_bytes input, const fl_codec *codec, checking checking) {
    fl_image image;
    if (fl_image_open(&image, input.data, input.size, NULL) != FL_OK ||
        image.width * image.height > 20000)
        return;
    if ((image.codec == &fl_unterminated_png_codec ? &fl_png_codec : image.codec) != codec)
        return;
    REQUIRE(image.orientation >= 1 && image.orientation <= 8);
    check_crop(&image, image.codec->decode, FL_PIXEL_BYTES, checking);
    check_crop(&image, fl_image_decode_samples, fl_pixel_size(image.stored), checking);
}

void fuzz_avif(fl_bytes input) { check_image(input, &fl_avif_codec, CHECKS_THE_FILE); }
void fuzz_bmp(fl_bytes input) { check_image(input, &fl_bmp_codec, CHECKS_THE_FILE); }
void fuzz_gif(fl_bytes input) { check_image(input, &fl_gif_codec, CHECKS_THE_FILE); }
void fuzz_netpbm(fl_bytes input) { check_image(input, &fl_netpbm_codec, CHECKS_THE_FILE); }
void fuzz_png(fl_bytes input) { check_image(input, &fl_png_codec, CHECKS_THE_FILE); }
void fuzz_tiff(fl_bytes input) { check_image(input, &fl_tiff_codec, CHECKS_THE_CROP); }
