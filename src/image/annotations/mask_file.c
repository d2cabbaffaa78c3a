#include "image/annotations/mask_file.h"

#include <string.h>

static bool is_sideways(const fl_image *image) { return image->orientation >= 5; }

fl_status fl_mask_file_open(fl_image *image, const void *data, size_t size, int64_t upright[2],
                            fl_error *error) {
    FL_TRY(fl_image_open(image, data, size, error));
    /* JPEG's losses would invent labels along every edge. */
    bool is_jpeg = image->codec == &fl_jpeg_codec || image->codec == &fl_unterminated_jpeg_codec;
    if (image->stored.channels != 1 || is_jpeg)
        return FL_FAIL(
            error, FL_ERROR_DATA,
            "a mask must be a grey or palette PNG, or a TIFF or PGM of one channel; save "
            "it as one, or make it an array with map()");
    upright[is_sideways(image)] = image->width;
    upright[!is_sideways(image)] = image->height;
    return FL_OK;
}

/* Orientations 5 to 8 are 1 to 4 after a transposition. */
static void copy_upright(uint8_t *out, const fl_pixels *pixels, const fl_image *image) {
    int64_t size = fl_pixel_size(image->stored), stride = (int64_t)pixels->stride;
    bool sideways = is_sideways(image);
    int64_t width = sideways ? image->height : image->width;
    int64_t height = sideways ? image->width : image->height;
    int64_t across = sideways ? stride : size, down = sideways ? size : stride;
    int flips = (image->orientation - 1) % 4;
    for (int64_t y = 0; y < height; y++, out += width * size) {
        const uint8_t *row = pixels->data + (flips >= 2 ? height - 1 - y : y) * down;
        bool is_mirrored = flips == 1 || flips == 2;
        if (!is_mirrored && !sideways) {
            memcpy(out, row, (size_t)(width * size));
            continue;
        }
        for (int64_t x = 0; x < width; x++)
            memcpy(out + x * size, row + (is_mirrored ? width - 1 - x : x) * across, (size_t)size);
    }
}

fl_status fl_mask_file_decode(const fl_image *image, fl_budget *budget, fl_buffer **out,
                              fl_error *error) {
    fl_decode_request request = {
        .region = {0, 0, image->width, image->height}, .shrink = 1, .budget = budget};
    fl_pixels pixels = {0};
    fl_status status = fl_image_decode_samples(image, &request, &pixels, error);
    /* The only warning here is of pages that were left out, and they may hold labels. */
    if (status == FL_OK && pixels.warning)
        status = FL_FAIL(error, FL_ERROR_DATA,
                         "the file holds several images; save each mask in a file of its own");
    if (status == FL_OK)
        status = fl_buffer_create(
            budget, image->width * image->height * fl_pixel_size(image->stored), out, error);
    if (status == FL_OK)
        copy_upright((*out)->data, &pixels, image);
    fl_buffer_release(pixels.buffer);
    return status;
}
