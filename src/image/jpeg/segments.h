/* Finds the marker segments of a JPEG. */
#pragma once

#include "base/bytes.h"

/* The codes of the markers. */
enum {
    FL_JPEG_FIRST_FRAME = 0xc0,
    FL_JPEG_PROGRESSIVE_FRAME = 0xc2,
    FL_JPEG_HUFFMAN_TABLES = 0xc4,
    FL_JPEG_ARITHMETIC_TABLES = 0xcc,
    FL_JPEG_LAST_FRAME = 0xcf,
    FL_JPEG_FIRST_RESTART = 0xd0,
    FL_JPEG_START_OF_IMAGE = 0xd8,
    FL_JPEG_END_OF_IMAGE = 0xd9,
    FL_JPEG_START_OF_SCAN = 0xda,
    FL_JPEG_RESTART_INTERVAL = 0xdd,
    FL_JPEG_FIRST_APPLICATION = 0xe0,
    FL_JPEG_METADATA = 0xe1,
    FL_JPEG_LAST_APPLICATION = 0xef,
    FL_JPEG_LS_FRAME = 0xf7,
    FL_JPEG_COMMENT = 0xfe,
};

typedef struct fl_jpeg_segment {
    uint8_t marker;
    const uint8_t *data;
    size_t size;
} fl_jpeg_segment;

/* Returns the next marker that starts a segment or ends the image, or NULL if there is none. It
 * skips a scan's data, and stray bytes too, as libjpeg does. */
const uint8_t *fl_jpeg_find_marker(const uint8_t *at, const uint8_t *end);
/* Finds the next segment, and moves the cursor past it. Returns false at the end of the image or of
 * the file. */
bool fl_jpeg_next_segment(const uint8_t **cursor, const uint8_t *end, fl_jpeg_segment *out);
