/* Reads a JPEG's size and orientation from the marker segments before its first scan. */
#include <string.h>

#include "base/bytes.h"
#include "image/codecs/codec.h"

enum {
    FIRST_FRAME = 0xc0,
    HUFFMAN_TABLES = 0xc4,
    ARITHMETIC_TABLES = 0xcc,
    LAST_FRAME = 0xcf,
    FIRST_RESTART = 0xd0,
    START_OF_IMAGE = 0xd8,
    END_OF_IMAGE = 0xd9,
    START_OF_SCAN = 0xda,
    EXIF_SEGMENT = 0xe1,
    JPEG_LS_FRAME = 0xf7,
};

typedef struct segment {
    uint8_t marker;
    const uint8_t *data;
    size_t size;
} segment;

static bool starts_segment(const uint8_t *at) {
    bool stands_alone = at[1] <= 1 || (at[1] >= FIRST_RESTART && at[1] <= START_OF_IMAGE);
    return at[0] == 0xff && at[1] != 0xff && !stands_alone;
}

/* Finds the next segment, skipping stray bytes as libjpeg does. Returns false at the end of the
 * image or of the file. */
static bool next_segment(const uint8_t **cursor, const uint8_t *end, segment *out) {
    const uint8_t *at = *cursor;
    while (end - at >= 4 && !starts_segment(at))
        at++;
    if (end - at < 4 || at[1] == END_OF_IMAGE)
        return false;
    size_t length = fl_load_be16(at + 2);
    *out = (segment){at[1], at + 4, length < 2 ? 0 : length - 2};
    if (out->size > (size_t)(end - out->data))
        return false;
    *cursor = out->data + out->size;
    return true;
}

static bool is_frame(uint8_t marker) {
    return marker == JPEG_LS_FRAME || (marker >= FIRST_FRAME && marker <= LAST_FRAME &&
                                       marker != HUFFMAN_TABLES && marker != ARITHMETIC_TABLES);
}

/* Names the kind of JPEG if libjpeg-turbo cannot decode it. Otherwise returns NULL. */
static const char *unusual_kind(const segment *frame) {
    if (frame->marker == JPEG_LS_FRAME)
        return "a JPEG-LS file";
    if ((frame->marker & 3) == 3)
        return "a lossless JPEG";
    if (frame->marker & 4)
        return "a hierarchical JPEG";
    if (frame->data[0] != 8)
        return frame->data[0] == 12 ? "a 12-bit JPEG" : "a JPEG without 8 bits a sample";
    if (fl_load_be16(frame->data + 1) == 0)
        return "a JPEG whose height comes after its pixels (DNL)";
    return NULL;
}

static fl_status read_frame(fl_image *image, const segment *frame, fl_error *error) {
    if (frame->size < 6 || frame->size < 6 + 3 * (size_t)frame->data[5])
        return FL_DAMAGED(error, "JPEG", "its frame header is too short");
    if (unusual_kind(frame))
        return FL_FAIL(error, FL_ERROR_DATA, "this is %s, which Feedline does not decode",
                       unusual_kind(frame));
    image->height = fl_load_be16(frame->data + 1);
    image->width = fl_load_be16(frame->data + 3);
    /* Only a sequential Huffman JPEG can give planes. A narrow image is excluded, because libjpeg
     * upsamples differently when a row has fewer than three chroma samples. */
    if (frame->marker <= FIRST_FRAME + 1 && image->width > 64)
        image->planar =
            (fl_planar){.count = frame->data[5] == 1 ? 1 : 3, .is_rgb = true, .is_inexact = true};
    /* libjpeg-turbo 2.1 mishandles a scaled crop when sampling factors are over 2. */
    image->max_shrink = 8;
    for (size_t i = 0; i < frame->data[5]; i++) {
        uint8_t sampling = frame->data[7 + 3 * i];
        if (sampling >> 4 > 2 || (sampling & 15) > 2)
            image->max_shrink = 1;
    }
    return FL_OK;
}

/* The EOI marker cannot occur inside a scan, so it shows that the file is complete. It need not be
 * last: cameras append whole videos after it. */
static bool has_end_marker(const uint8_t *scan, const uint8_t *end) {
    static const uint8_t marker[] = {0xff, END_OF_IMAGE};
    return (end - scan >= 2 && memcmp(end - 2, marker, 2) == 0) ||
           memmem(scan, (size_t)(end - scan), marker, 2);
}

fl_status fl_jpeg_inspect(fl_image *image, fl_error *error) {
    const uint8_t *at = image->data + 2, *end = image->data + image->size;
    bool have_frame = false, have_exif = false;
    for (segment next; next_segment(&at, end, &next);) {
        if (is_frame(next.marker) && !have_frame) {
            FL_TRY(read_frame(image, &next, error));
            have_frame = true;
        } else if (next.marker == EXIF_SEGMENT && !have_exif && next.size >= 6 &&
                   memcmp(next.data, "Exif", 4) == 0) {
            image->orientation = fl_exif_orientation(next.data, next.size);
            have_exif = true;
        } else if (next.marker == START_OF_SCAN) {
            if (!have_frame)
                return FL_DAMAGED(error, "JPEG", "it has no frame header");
            return has_end_marker(at, end) ? FL_OK : FL_TRUNCATED(error, "JPEG");
        }
    }
    return FL_TRUNCATED(error, "JPEG");
}
