/* Replaces libjpeg's Huffman decoder with the one in scan.h, which can skip the MCUs outside a
 * region. libjpeg asks for every MCU ("unit") in order. They are served from a band of up to four
 * MCU rows that is decoded ahead. */
#pragma once

#include <stdio.h>

#include <jpeglib.h>

#include "image/jpeg/scan.h"

/* Describes the scan, once libjpeg has read the header. Returns false unless the JPEG has one
 * sequential Huffman scan of a kind that scan.h supports. The layout borrows libjpeg's tables. */
bool fl_jpeg_describe_scan(struct jpeg_decompress_struct *jpeg, fl_bytes file, fl_scan_layout *out);

/* Zero this struct before opening it. */
typedef struct fl_jpeg_units {
    fl_jpeg_scan scan;
    fl_region wanted, band; /* The MCUs that the region needs, and the MCUs that `blocks` holds. */
    fl_buffer *blocks;
    int64_t x, y; /* The MCU that libjpeg will ask for next. */
} fl_jpeg_units;

/* Prepares to decode the region `pixels` of the image as shrunk by the request. Returns FL_DECLINED
 * if the file must be left to libjpeg. Call fl_jpeg_units_close() afterwards, whatever the
 * result. */
FL_CHECKED fl_status fl_jpeg_units_open(fl_jpeg_units *units, struct jpeg_decompress_struct *jpeg,
                                        fl_bytes file, fl_region pixels,
                                        const fl_decode_request *request, fl_error *error);
void fl_jpeg_units_close(fl_jpeg_units *units);
/* Writes the next MCU's coefficients to `blocks`. The MCU is skipped if `blocks` is NULL or if the
 * MCU's column is not wanted. */
void fl_jpeg_units_next(fl_jpeg_units *units, JBLOCKROW *blocks);
