/* Reads a JPEG's size and orientation from the marker segments before its first scan, and looks for
 * the signs of a truncated file. */
#include <string.h>

#include "base/bytes.h"
#include "image/codecs/codec.h"
#include "image/codecs/orientation.h"
#include "image/jpeg/segments.h"

enum { MOST_COMPONENTS = 4 };

static bool is_frame(uint8_t marker) {
    return marker == FL_JPEG_LS_FRAME ||
           (marker >= FL_JPEG_FIRST_FRAME && marker <= FL_JPEG_LAST_FRAME &&
            marker != FL_JPEG_HUFFMAN_TABLES && marker != FL_JPEG_ARITHMETIC_TABLES);
}

/* Names the kind of JPEG if libjpeg-turbo cannot decode it. Otherwise returns NULL. */
static const char *unusual_kind(const fl_jpeg_segment *frame) {
    if (frame->marker == FL_JPEG_LS_FRAME)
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

static fl_status read_frame(fl_image *image, const fl_jpeg_segment *frame, fl_error *error) {
    if (frame->size < 6 || frame->size < 6 + 3 * (size_t)frame->data[5])
        return FL_DAMAGED(error, "JPEG", "its frame header is too short");
    if (unusual_kind(frame))
        return FL_FAIL(error, FL_ERROR_DATA, "this is %s, which Feedline does not decode",
                       unusual_kind(frame));
    image->height = fl_load_be16(frame->data + 1);
    image->width = fl_load_be16(frame->data + 3);
    image->stored = fl_plain_samples(FL_UINT8, frame->data[5] == 1 ? 1 : 3);
    /* Only a Huffman-coded JPEG can give planes. A narrow image is excluded, because libjpeg
     * upsamples differently when a row has fewer than three chroma samples. */
    if (frame->marker <= FL_JPEG_PROGRESSIVE_FRAME && image->width > 64)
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
    static const uint8_t marker[] = {0xff, FL_JPEG_END_OF_IMAGE};
    return (end - scan >= 2 && memcmp(end - 2, marker, 2) == 0) ||
           memmem(scan, (size_t)(end - scan), marker, 2);
}

/* Returns a bit for each of a component's 64 coefficients to which the scan gives its last bit. */
static uint64_t finished_by(const fl_jpeg_segment *scan, uint8_t component, bool is_progressive) {
    size_t count = scan->size > 0 ? scan->data[0] : 0;
    if (scan->marker != FL_JPEG_START_OF_SCAN || scan->size < 4 + 2 * count)
        return 0;
    bool has_component = false;
    for (size_t i = 0; i < count; i++)
        has_component |= scan->data[1 + 2 * i] == component;
    if (!has_component || !is_progressive)
        return has_component ? UINT64_MAX : 0;
    const uint8_t *band = scan->data + 1 + 2 * count;
    int first = band[0], last = band[1], bits_left = band[2] & 15;
    if (bits_left > 0 || first > last || last > 63)
        return 0;
    return UINT64_MAX << first & UINT64_MAX >> (63 - last);
}

/* Returns false if the file was cut before its last scan began. `scan` is the first scan. */
static bool has_every_scan(const fl_jpeg_segment *frame, fl_jpeg_segment scan, const uint8_t *end) {
    uint64_t finished[MOST_COMPONENTS] = {0};
    size_t components = frame->data[5];
    if (components > MOST_COMPONENTS)
        return false;
    const uint8_t *at = scan.data + scan.size;
    do {
        bool has_all = true;
        for (size_t i = 0; i < components; i++) {
            finished[i] |= finished_by(&scan, frame->data[6 + 3 * i],
                                       frame->marker == FL_JPEG_PROGRESSIVE_FRAME);
            has_all &= finished[i] == UINT64_MAX;
        }
        if (has_all)
            return true;
    } while (fl_jpeg_next_segment(&at, end, &scan));
    return false;
}

static fl_status check_ending(fl_image *image, const fl_jpeg_segment *frame,
                              const fl_jpeg_segment *scan, fl_error *error) {
    const uint8_t *end = image->data + image->size;
    if (has_end_marker(scan->data + scan->size, end))
        return FL_OK;
    /* Arithmetic-coded data may stop anywhere, so only the marker shows that it is whole. */
    if (frame->marker > FL_JPEG_PROGRESSIVE_FRAME || !has_every_scan(frame, *scan, end))
        return FL_TRUNCATED(error, "JPEG");
    image->codec = &fl_unterminated_jpeg_codec;
    return FL_OK;
}

typedef struct metadata {
    fl_bytes exif, xmp;
    fl_vector joined_exif; /* Holds `exif` if that is spread over several segments. */
} metadata;

/* Consumes a name and its terminating zero, if the bytes begin with them. */
static bool take_name(fl_bytes *in, const char *name, size_t size) {
    return in->size >= size && memcmp(in->data, name, size) == 0 && fl_bytes_take(in, size);
}

/* As in Pillow, the EXIF segments are joined, and the last XMP segment counts. */
static void note_metadata(metadata *found, fl_bytes contents) {
    static const char exif_name[] = "Exif\0", xmp_name[] = "http://ns.adobe.com/xap/1.0/";
    if (take_name(&contents, xmp_name, sizeof xmp_name)) {
        found->xmp = contents;
        return;
    }
    if (!take_name(&contents, exif_name, sizeof exif_name))
        return;
    if (found->exif.size == 0) {
        found->exif = contents;
        return;
    }
    fl_vector *joined = &found->joined_exif;
    if (joined->size == 0)
        fl_vector_add(joined, found->exif.data, found->exif.size);
    fl_vector_add(joined, contents.data, contents.size);
    found->exif = (fl_bytes){joined->data, joined->size};
}

static fl_status read_segments(fl_image *image, metadata *found, fl_error *error) {
    const uint8_t *at = image->data + 2, *end = image->data + image->size;
    fl_jpeg_segment frame = {0};
    for (fl_jpeg_segment next; fl_jpeg_next_segment(&at, end, &next);) {
        if (is_frame(next.marker) && !frame.data) {
            FL_TRY(read_frame(image, &next, error));
            frame = next;
        } else if (next.marker == FL_JPEG_METADATA) {
            note_metadata(found, (fl_bytes){next.data, next.size});
            FL_TRY(fl_vector_check(&found->joined_exif, error));
        } else if (next.marker == FL_JPEG_START_OF_SCAN) {
            return frame.data ? check_ending(image, &frame, &next, error)
                              : FL_DAMAGED(error, "JPEG", "it has no frame header");
        }
    }
    return FL_TRUNCATED(error, "JPEG");
}

fl_status fl_jpeg_inspect(fl_image *image, fl_error *error) {
    metadata found = {0};
    fl_status status = read_segments(image, &found, error);
    if (status == FL_OK)
        image->orientation = fl_find_orientation(found.exif, found.xmp);
    fl_vector_free(&found.joined_exif);
    return status;
}
