/* Our Huffman stage in the place of libjpeg's, which asks for a scan's units one by one. */
#pragma once

#include <stdio.h>

#include <jpeglib.h>

#include "image/jpeg/scan.h"

/* From a header that has been read. False unless it has one sequential scan, of a kind that
 * jpeg_scan.h takes. The layout borrows the tables. */
bool fl_jpeg_describe_scan(struct jpeg_decompress_struct *jpeg, fl_bytes file, fl_scan_layout *out);

/* Start from a zeroed one. */
typedef struct fl_jpeg_units {
    fl_jpeg_scan scan;
    fl_region wanted, band; /* the units that are wanted, and those that `blocks` holds */
    fl_buffer *blocks;
    int64_t x, y; /* the next */
} fl_jpeg_units;

/* For these pixels, at the request's size. FL_DECLINED if the file is left to libjpeg. It must be
 * closed in any case. */
FL_CHECKED fl_status fl_jpeg_units_open(fl_jpeg_units *units, struct jpeg_decompress_struct *jpeg,
                                        fl_bytes file, fl_region pixels,
                                        const fl_decode_request *request, fl_error *error);
void fl_jpeg_units_close(fl_jpeg_units *units);
/* Fills the blocks of the next unit, unless they are NULL or its column is not wanted. */
void fl_jpeg_units_next(fl_jpeg_units *units, JBLOCKROW *blocks);
