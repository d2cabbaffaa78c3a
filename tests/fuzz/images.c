/* The fuzz targets of the image codecs other than JPEG. */
#include <libdeflate.h>
#include <png.h>

#include "base/hash.h"
#include "image/png/chunks.h"
#include "image/png/libpng.h"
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

/* A crop has the pixels that `reference` gives for the whole. The budget stops what would only be
 * slow. */
static void check_crop(const fl_image *image, fl_decoder *reference, fl_decoder *decode,
                       int64_t pixel_size, checking checking) {
    fl_decode_request request = {{0, 0, image->width, image->height}, .shrink = 1};
    REQUIRE(fl_budget_create(16 * FL_MIB, &fl_system_allocator, &request.budget, NULL) == FL_OK);
    fl_pixels whole = {0}, part = {0};
    fl_status status = reference(image, &request, &whole, NULL);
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

static bool open_if_small(fl_image *image, fl_bytes input) {
    return fl_image_open(image, input.data, input.size, NULL) == FL_OK &&
           image->width * image->height <= 20000;
}

static void check_image(fl_bytes input, const fl_codec *codec, checking checking) {
    fl_image image;
    if (!open_if_small(&image, input))
        return;
    if ((image.codec == &fl_unterminated_png_codec ? &fl_png_codec : image.codec) != codec)
        return;
    REQUIRE(image.orientation >= 1 && image.orientation <= 8);
    check_crop(&image, image.codec->decode, image.codec->decode, FL_PIXEL_BYTES, checking);
    check_crop(&image, fl_image_decode_samples, fl_image_decode_samples,
               fl_pixel_size(image.stored), checking);
}

/* ---- PNG, beside libpng */

/* Corrects the checksum that ends a zlib stream, if the data holds a whole stream. */
static void repair_stream(uint8_t *data, size_t size) {
    enum { HEADER = 2, CHECKSUM = 4 };
    static uint8_t inflated[FL_MIB];
    struct libdeflate_decompressor *inflater = libdeflate_alloc_decompressor();
    size_t used, made;
    if (size > HEADER + CHECKSUM && libdeflate_deflate_decompress_ex(
                                        inflater, data + HEADER, size - HEADER - CHECKSUM, inflated,
                                        sizeof inflated, &used, &made) == LIBDEFLATE_SUCCESS)
        png_save_uint_32(data + HEADER + used, libdeflate_adler32(1, inflated, made));
    libdeflate_free_decompressor(inflater);
}

/* Without this, almost every mutation would stop at a checksum. */
static void repair_checksums(uint8_t *file, size_t size) {
    fl_bytes rest = {file, size};
    fl_bytes_take(&rest, FL_PNG_SIGNATURE_SIZE);
    for (fl_png_chunk chunk; fl_png_next_chunk(&rest, &chunk) && rest.size > 0;) {
        uint8_t *data = file + (chunk.data.data - file);
        if (fl_png_chunk_is(&chunk, "IDAT"))
            repair_stream(data, chunk.data.size);
        png_save_uint_32(data + chunk.data.size,
                         libdeflate_crc32(0, chunk.type, 4 + chunk.data.size));
    }
}

/* zlib refuses some streams that are merely irregular, such as one that defines unused codes.
 * libdeflate inflates them, and their checksum shows that it does so rightly. */
static bool zlib_refuses(const fl_image *image) {
    fl_decode_request request = {{0, 0, 1, 1}, .shrink = 1};
    fl_pixels pixel = {0};
    fl_status status = fl_libpng_decode(image, &request, &pixel, &last_error);
    fl_buffer_release(pixel.buffer);
    return status != FL_OK && (strstr(last_error.message, "IDAT: invalid") ||
                               strstr(last_error.message, "IDAT: too many"));
}

static void compare_with_libpng(fl_bytes input) {
    fl_image image;
    if (!open_if_small(&image, input) || image.codec != &fl_png_codec || zlib_refuses(&image))
        return;
    check_crop(&image, fl_libpng_decode, fl_png_codec.decode, FL_PIXEL_BYTES, CHECKS_THE_FILE);
    check_crop(&image, fl_libpng_decode_samples, fl_png_codec.decode_samples,
               fl_pixel_size(image.stored), CHECKS_THE_FILE);
}

void fuzz_png(fl_bytes input) {
    check_image(input, &fl_png_codec, CHECKS_THE_FILE);
    compare_with_libpng(input);
    fl_vector copy = {0};
    fl_vector_add(&copy, input.data, input.size);
    fl_vector_trim(&copy);
    repair_checksums(copy.data, copy.size);
    compare_with_libpng((fl_bytes){copy.data, copy.size});
    fl_vector_free(&copy);
}

/* ---- The other formats */

void fuzz_avif(fl_bytes input) { check_image(input, &fl_avif_codec, CHECKS_THE_FILE); }
void fuzz_bmp(fl_bytes input) { check_image(input, &fl_bmp_codec, CHECKS_THE_FILE); }
void fuzz_gif(fl_bytes input) { check_image(input, &fl_gif_codec, CHECKS_THE_FILE); }
void fuzz_netpbm(fl_bytes input) { check_image(input, &fl_netpbm_codec, CHECKS_THE_FILE); }
void fuzz_tiff(fl_bytes input) { check_image(input, &fl_tiff_codec, CHECKS_THE_CROP); }
void fuzz_webp(fl_bytes input) { check_image(input, &fl_webp_codec, CHECKS_THE_FILE); }
