/* The BMP codec. It reads palette images of 1, 4 and 8 bits, plain or run-length coded, and images
 * of 16, 24 and 32 bits, with or without bit masks. It accepts either row order, and OS/2's short
 * header. */
#include <stdlib.h>
#include <string.h>

#include "base/bytes.h"
#include "base/numbers.h"
#include "image/codecs/codec.h"

enum { FILE_HEADER = 14, CORE_HEADER = 12, INFO_HEADER = 40, HEADER_WITH_ALPHA = 56 };
enum { PLAIN = 0, RUNS_8 = 1, RUNS_4 = 2, MASKED = 3, MASKED_WITH_ALPHA = 6 };
enum { END_OF_ROW = 0, END_OF_IMAGE = 1, JUMP = 2 };

typedef struct bitmap {
    int64_t width, height, stride;
    bool top_down;
    uint32_t bits, compression;
    uint32_t masks[4];
    uint8_t palette[256][FL_PIXEL_BYTES];
    const uint8_t *pixels, *end;
} bitmap;

static bool has_runs(const bitmap *bmp) {
    return bmp->compression == RUNS_8 || bmp->compression == RUNS_4;
}

static bool is_known_layout(const bitmap *bmp) {
    uint32_t bits = bmp->bits;
    switch (bmp->compression) {
    case PLAIN: return bits == 1 || bits == 4 || (bits % 8 == 0 && bits >= 8 && bits <= 32);
    case RUNS_8: return bits == 8;
    case RUNS_4: return bits == 4;
    case MASKED:
    case MASKED_WITH_ALPHA: return bits == 16 || bits == 24 || bits == 32;
    default: return false;
    }
}

static fl_status read_masks(bitmap *bmp, const uint8_t *header, uint32_t size, fl_error *error) {
    static const uint32_t five_bits[4] = {0x7c00, 0x3e0, 0x1f}, bytes[4] = {0xff0000, 0xff00, 0xff};
    memcpy(bmp->masks, bmp->bits == 16 ? five_bits : bytes, sizeof bmp->masks);
    if (bmp->compression != MASKED && bmp->compression != MASKED_WITH_ALPHA)
        return FL_OK;
    int64_t count = size >= HEADER_WITH_ALPHA || bmp->compression == MASKED_WITH_ALPHA ? 4 : 3;
    if (bmp->end - header < INFO_HEADER + 4 * count)
        return FL_TRUNCATED(error, "BMP");
    for (int64_t i = 0; i < count; i++)
        bmp->masks[i] = fl_load_le32(header + INFO_HEADER + 4 * i);
    return FL_OK;
}

/* Colours that the file lacks are black. */
static void read_palette(bitmap *bmp, const uint8_t *at, int64_t entry_size, int64_t colours) {
    colours = fl_min(colours, (bmp->end - at) / entry_size);
    for (int64_t i = 0; i < 256; i++) {
        for (int channel = 0; channel < 3; channel++)
            bmp->palette[i][channel] = i < colours ? at[i * entry_size + 2 - channel] : 0;
        bmp->palette[i][3] = 255;
    }
}

static fl_status read_header(const fl_image *image, bitmap *bmp, fl_error *error) {
    if (image->size < FILE_HEADER + CORE_HEADER)
        return FL_TRUNCATED(error, "BMP");
    const uint8_t *header = image->data + FILE_HEADER;
    uint32_t size = fl_load_le32(header);
    bool core = size == CORE_HEADER;
    if (!core && (size < INFO_HEADER || size > 124))
        return FL_DAMAGED(error, "BMP", "its header has an unknown size");
    if (image->size < FILE_HEADER + size)
        return FL_TRUNCATED(error, "BMP");

    int64_t height = core ? (int32_t)fl_load_le16(header + 6) : (int32_t)fl_load_le32(header + 8);
    bmp->width = core ? fl_load_le16(header + 4) : fl_load_le32(header + 4);
    bmp->height = llabs(height);
    bmp->top_down = height < 0;
    bmp->bits = fl_load_le16(header + (core ? 10 : 14));
    bmp->compression = core ? PLAIN : fl_load_le32(header + 16);
    bmp->stride = fl_divide_up(bmp->width * bmp->bits, 32) * 4;
    bmp->end = image->data + image->size;
    if (!is_known_layout(bmp))
        return FL_FAIL(
            error, FL_ERROR_DATA,
            "this is a BMP of %u bits and compression %u, which Feedline does not decode",
            bmp->bits, bmp->compression);
    FL_TRY(read_masks(bmp, header, size, error));

    int64_t colours = core || bmp->bits > 8 ? 0 : fl_load_le32(header + 32);
    if (colours == 0 && bmp->bits <= 8)
        colours = INT64_C(1) << bmp->bits;
    read_palette(bmp, header + size, core ? 3 : 4, colours);

    /* Some writers leave the offset of the pixels at zero, or forget to count the palette. */
    int64_t offset = fl_load_le32(image->data + 10);
    if (offset <= FILE_HEADER + size)
        offset = FILE_HEADER + size + colours * (core ? 3 : 4) +
                 (size == INFO_HEADER && bmp->compression == MASKED ? 12 : 0);
    /* The last row's padding is often left out. */
    int64_t needed = has_runs(bmp) ? 0
                                   : fl_size_product(bmp->stride, bmp->height) - bmp->stride +
                                         fl_divide_up(bmp->width * bmp->bits, 8);
    if (offset + fl_max(needed, 0) > (int64_t)image->size)
        return FL_TRUNCATED(error, "BMP");
    bmp->pixels = image->data + offset;
    return FL_OK;
}

static fl_status inspect_bmp(fl_image *image, fl_error *error) {
    bitmap bmp;
    FL_TRY(read_header(image, &bmp, error));
    image->width = bmp.width;
    image->height = bmp.height;
    image->stored = bmp.bits <= 8 ? (fl_sample_format){FL_UINT8, 1, FL_MODEL_OTHER}
                                  : fl_plain_samples(FL_UINT8, bmp.masks[3] ? 4 : 3);
    return FL_OK;
}

/* Converts a row's number in the file to its number from the top, or the reverse. */
static int64_t other_row_number(const bitmap *bmp, int64_t row) {
    return bmp->top_down ? row : bmp->height - 1 - row;
}

static uint8_t index_at(const uint8_t *row, int64_t x, uint32_t bits) {
    int64_t bit = x * bits;
    uint32_t byte = row[bit / 8];
    return (uint8_t)(byte >> (8 - bits - bit % 8) & ((1U << bits) - 1));
}

static uint8_t masked_level(uint32_t value, uint32_t mask, uint8_t absent) {
    if (mask == 0)
        return absent;
    int shift = __builtin_ctz(mask);
    uint32_t level = (value & mask) >> shift, highest = mask >> shift;
    return (uint8_t)(highest == 255 ? level : (uint64_t)level * 255 / highest);
}

static void unpack_row(const bitmap *bmp, const uint8_t *row, fl_region region, uint8_t *out) {
    for (int64_t x = region.x; x < region.x + region.width; x++, out += FL_PIXEL_BYTES) {
        if (bmp->bits <= 8) {
            memcpy(out, bmp->palette[index_at(row, x, bmp->bits)], FL_PIXEL_BYTES);
            continue;
        }
        uint32_t value = 0;
        for (uint32_t byte = 0; byte < bmp->bits / 8; byte++)
            value |= (uint32_t)row[x * (bmp->bits / 8) + byte] << (8 * byte);
        for (int channel = 0; channel < 4; channel++)
            out[channel] = masked_level(value, bmp->masks[channel], channel == 3 ? 255 : 0);
    }
}

typedef struct pen {
    const bitmap *bmp;
    fl_region region;
    const fl_pixels *out;
    int64_t x, row;
} pen;

/* Draws `count` pixels from `indexes`, which repeat after `period`. */
static void draw(pen *pen, const uint8_t *indexes, int64_t count, int64_t period) {
    int64_t y = other_row_number(pen->bmp, pen->row) - pen->region.y;
    for (int64_t i = 0; i < count && y >= 0 && y < pen->region.height; i++) {
        int64_t x = pen->x + i - pen->region.x;
        if (x >= 0 && x < pen->region.width)
            memcpy(pen->out->data + (size_t)y * pen->out->stride + x * FL_PIXEL_BYTES,
                   pen->bmp->palette[index_at(indexes, i % period, pen->bmp->bits)],
                   FL_PIXEL_BYTES);
    }
    pen->x += count;
}

static fl_status expand_runs(pen *pen, fl_error *error) {
    const bitmap *bmp = pen->bmp;
    for (const uint8_t *at = bmp->pixels; bmp->end - at >= 2 && pen->row < bmp->height;) {
        const uint8_t *code = at;
        at += 2;
        if (code[0] > 0) {
            draw(pen, code + 1, code[0], 8 / bmp->bits);
        } else if (code[1] == END_OF_IMAGE) {
            return FL_OK;
        } else if (code[1] == END_OF_ROW) {
            pen->x = 0;
            pen->row++;
        } else {
            int64_t size = code[1] == JUMP ? 2 : fl_divide_up((int64_t)code[1] * bmp->bits, 16) * 2;
            if (bmp->end - at < size)
                break;
            if (code[1] == JUMP) {
                pen->x += at[0];
                pen->row += at[1];
            } else {
                draw(pen, at, code[1], code[1]);
            }
            at += size;
        }
    }
    bool complete = pen->row + (pen->x >= bmp->width) >= bmp->height;
    return complete ? FL_OK : FL_TRUNCATED(error, "BMP");
}

static fl_status read_pixels(const bitmap *bmp, const fl_decode_request *request, fl_pixels *out,
                             fl_error *error) {
    fl_region region = request->region;
    FL_TRY(fl_pixels_create(out, region, region, request->budget, error));
    if (has_runs(bmp)) {
        /* Pixels that the runs jump over have the first colour. */
        for (size_t at = 0; at < out->buffer->size; at += FL_PIXEL_BYTES)
            memcpy(out->data + at, bmp->palette[0], FL_PIXEL_BYTES);
        return expand_runs(&(pen){.bmp = bmp, .region = region, .out = out}, error);
    }
    for (int64_t y = 0; y < region.height; y++)
        unpack_row(bmp, bmp->pixels + other_row_number(bmp, region.y + y) * bmp->stride, region,
                   out->data + (size_t)y * out->stride);
    return FL_OK;
}

static fl_status decode_bmp(const fl_image *image, const fl_decode_request *request, fl_pixels *out,
                            fl_error *error) {
    bitmap bmp;
    FL_TRY(read_header(image, &bmp, error));
    return read_pixels(&bmp, request, out, error);
}

/* The palette is changed so that each pixel's first byte is its index. */
static fl_status decode_bmp_samples(const fl_image *image, const fl_decode_request *request,
                                    fl_pixels *out, fl_error *error) {
    bitmap bmp;
    FL_TRY(read_header(image, &bmp, error));
    for (int i = 0; i < 256; i++)
        bmp.palette[i][0] = (uint8_t)i;
    FL_TRY(read_pixels(&bmp, request, out, error));
    fl_pixels_keep_channels(out, request->region, image->stored.channels);
    return FL_OK;
}

const fl_codec fl_bmp_codec = {
    .inspect = inspect_bmp, .decode = decode_bmp, .decode_samples = decode_bmp_samples};
