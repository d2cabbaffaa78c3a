/* Replaces libjpeg's Huffman decoder with those of coefficients.h, which can skip the MCUs outside
 * a region. libjpeg asks for every MCU ("unit") in order. They are served from a band of up to four
 * MCU rows that is decoded ahead. */
#pragma once

#include <stdio.h>

#include <jpeglib.h>

#include "image/jpeg/coefficients.h"

/* Describes the scan, once libjpeg has read the header. Returns false unless the JPEG has up to
 * three components, and is Huffman-coded, either progressively or in one sequential scan. The
 * layout borrows libjpeg's tables. */
bool fl_jpeg_describe_scan(struct jpeg_decompress_struct *jpeg, fl_bytes file, fl_scan_layout *out);

/* Zero this struct before opening it. */
typedef struct fl_jpeg_units {
    fl_scan_layout layout;
    fl_jpeg_coefficients coefficients;
    fl_region wanted, band; /* The MCUs that the region needs, and the MCUs that `blocks` holds. */
    fl_buffer *blocks;
    int64_t x, y; /* The MCU that libjpeg will ask for next. */
    uint8_t sequential_header[40];
} fl_jpeg_units;

/* Returns FL_DECLINED if the file must be left to libjpeg. Call fl_jpeg_units_close() afterwards,
 * whatever the result. */
FL_CHECKED fl_status fl_jpeg_units_open(fl_jpeg_units *units, struct jpeg_decompress_struct *jpeg,
                                        fl_bytes file, const fl_decode_request *request,
                                        fl_error *error);
/* Makes libjpeg take a progressive JPEG for one with a single sequential scan, so that it asks for
 * each finished MCU once and keeps no coefficients. Call this before setting libjpeg's options. */
void fl_jpeg_units_hide_progression(fl_jpeg_units *units, struct jpeg_decompress_struct *jpeg);
/* Prepares to decode the region `pixels` of the image as shrunk by the request. */
FL_CHECKED fl_status fl_jpeg_units_start(fl_jpeg_units *units,
                                         const struct jpeg_decompress_struct *jpeg,
                                         fl_region pixels, const fl_decode_request *request,
                                         fl_error *error);
void fl_jpeg_units_close(fl_jpeg_units *units);
/* Writes the next MCU's coefficients to `blocks`. The MCU is skipped if `blocks` is NULL or if the
 * MCU's column is not wanted. */
void fl_jpeg_units_next(fl_jpeg_units *units, JBLOCKROW *blocks);
