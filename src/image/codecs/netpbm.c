/* The codec for PBM, PGM and PPM. The header is text: "P" and a digit, the width, the height and,
 * except in a PBM, the sample that means white. The samples follow as text if the digit is 1 to 3,
 * and as big-endian binary if it is 4 to 6. */
#include <string.h>

#include "base/bytes.h"
#include "base/numbers.h"
#include "image/codecs/colouring.h"

typedef struct netpbm {
    const char *name;
    bool is_text, is_bitmap;
    int64_t width, height, white;
    fl_sample_format format;
    int64_t stride; /* The bytes in a row. For text, this is the fewest that are possible. */
    fl_bytes rest;  /* What has yet to be parsed. */
} netpbm;

/* ---- Text */

enum { END = -1 };

/* Consumes a character. A comment counts as the line ending that closes it. */
static int take_character(fl_bytes *rest) {
    bool is_comment = false;
    for (const uint8_t *next; (next = fl_bytes_take(rest, 1));) {
        is_comment |= *next == '#';
        if (!is_comment || *next == '\n' || *next == '\r')
            return *next;
    }
    return END;
}

static bool is_space(int character) {
    return character == ' ' || (character >= '\t' && character <= '\r');
}

static bool is_digit(int character) { return character >= '0' && character <= '9'; }

static fl_status truncated(const netpbm *file, fl_error *error) {
    return FL_FAIL(error, FL_ERROR_DATA, "the %s is truncated", file->name);
}

/* Consumes a number and the space that ends it. `is_bit` asks for one digit, and no space. */
static fl_status take_number(netpbm *file, bool is_bit, int64_t most, int64_t *out,
                             fl_error *error) {
    int character = ' ';
    while (is_space(character))
        character = take_character(&file->rest);
    if (character == END)
        return truncated(file, error);
    for (*out = 0; is_digit(character) && *out <= most;) {
        *out = *out * 10 + character - '0';
        character = is_bit ? ' ' : take_character(&file->rest);
    }
    if (*out > most || (!is_space(character) && character != END))
        return FL_FAIL(error, FL_ERROR_DATA,
                       "the %s is damaged: it has something else where a number from 0 to %lld "
                       "belongs",
                       file->name, (long long)most);
    return FL_OK;
}

static fl_status read_header(const fl_image *image, netpbm *file, fl_error *error) {
    static const char *const names[] = {"PBM", "PGM", "PPM"};
    enum { PBM, PGM, PPM };
    int kind = (image->data[1] - '1') % 3;
    *file = (netpbm){.name = names[kind],
                     .is_text = image->data[1] <= '3',
                     .is_bitmap = kind == PBM,
                     .white = 1,
                     .rest = {image->data + 2, image->size - 2}};
    FL_TRY(take_number(file, false, INT32_MAX, &file->width, error));
    FL_TRY(take_number(file, false, INT32_MAX, &file->height, error));
    if (!file->is_bitmap)
        FL_TRY(take_number(file, false, UINT16_MAX, &file->white, error));
    if (file->white == 0)
        return FL_FAIL(error, FL_ERROR_DATA, "the %s is damaged: its maximum value is 0",
                       file->name);
    file->format = fl_plain_samples(file->white > 255 ? FL_UINT16 : FL_UINT8, kind == PPM ? 3 : 1);
    file->stride = file->is_text     ? file->width * file->format.channels
                   : file->is_bitmap ? fl_divide_up(file->width, 8)
                                     : file->width * fl_pixel_size(file->format);
    if (fl_size_product(file->stride, file->height) > (int64_t)file->rest.size)
        return truncated(file, error);
    return FL_OK;
}

/* ---- Samples. In a PBM 1 is black, so its bits are inverted. */

/* Parses every sample, so that damage is found wherever it lies, and keeps those of the region. */
static fl_status read_text(netpbm *file, fl_region region, const fl_pixels *out, fl_error *error) {
    int64_t first = region.x * file->format.channels, count = region.width * file->format.channels;
    size_t size = (size_t)fl_dtype_size(file->format.dtype);
    for (int64_t y = -region.y; y < file->height - region.y; y++) {
        for (int64_t i = -first; i < file->stride - first; i++) {
            int64_t value;
            FL_TRY(take_number(file, file->is_bitmap, file->white, &value, error));
            value ^= file->is_bitmap;
            if (y >= 0 && y < region.height && i >= 0 && i < count)
                memcpy(out->data + (size_t)y * out->stride + (size_t)i * size, &value, size);
        }
    }
    return FL_OK;
}

static void unpack_row(const netpbm *file, const uint8_t *row, fl_region region, uint8_t *out) {
    int64_t first = region.x * file->format.channels, count = region.width * file->format.channels;
    if (file->is_bitmap)
        for (int64_t x = first; x < first + count; x++)
            *out++ = !(row[x / 8] & 0x80 >> x % 8);
    else if (file->format.dtype == FL_UINT16)
        for (int64_t i = 0; i < count; i++)
            ((uint16_t *)out)[i] = (uint16_t)fl_load_be16(row + 2 * (first + i));
    else
        memcpy(out, row + first, (size_t)count);
}

static void read_binary(netpbm *file, fl_region region, const fl_pixels *out) {
    const uint8_t *rows = fl_bytes_take(&file->rest, (size_t)(file->stride * file->height));
    for (int64_t y = 0; y < region.height; y++)
        unpack_row(file, rows + (region.y + y) * file->stride, region,
                   out->data + (size_t)y * out->stride);
}

/* ---- The codec */

static fl_status inspect_netpbm(fl_image *image, fl_error *error) {
    netpbm file;
    FL_TRY(read_header(image, &file, error));
    image->width = file.width;
    image->height = file.height;
    image->stored = file.format;
    return FL_OK;
}

static fl_status decode_netpbm_samples(const fl_image *image, const fl_decode_request *request,
                                       fl_pixels *out, fl_error *error) {
    netpbm file;
    FL_TRY(read_header(image, &file, error));
    fl_region region = request->region;
    FL_TRY(
        fl_samples_create(out, region, region, fl_pixel_size(file.format), request->budget, error));
    if (file.is_text)
        FL_TRY(read_text(&file, region, out, error));
    else
        read_binary(&file, region, out);
    if (file.rest.size > 2 && memcmp(file.rest.data, image->data, 2) == 0)
        out->warning = "this file holds several images, and only the first is read; save each "
                       "in a file of its own";
    return FL_OK;
}

static fl_status decode_netpbm(const fl_image *image, const fl_decode_request *request,
                               fl_pixels *out, fl_error *error) {
    netpbm file;
    FL_TRY(read_header(image, &file, error));
    fl_colouring colouring = {.kind = file.format.channels == 3 ? FL_SHOW_RGB : FL_SHOW_GREY,
                              .dtype = file.format.dtype,
                              .channels = file.format.channels,
                              .white = (unsigned)file.white};
    return fl_decode_and_colour(image, request, &colouring, out, error);
}

const fl_codec fl_netpbm_codec = {
    .inspect = inspect_netpbm, .decode = decode_netpbm, .decode_samples = decode_netpbm_samples};
