/* A baseline JPEG's red, green and blue, or its grey, from the blocks under a region. They come in
 * strips, which stay in the cache until they have been resized.
 *
 * Resizing Y, Cb and Cr and converting the result would be a little faster. But saturated colours
 * ring out of range, and must be clipped before they are averaged to stay near Pillow's. */
#pragma once

#include "image/jpeg/scan.h"

typedef struct fl_jpeg_frame {
    int64_t width, height;
    int components;
    int shifts[2]; /* luma has 1 << shift blocks in a unit, across and down; chroma has one */
    const uint16_t *steps[FL_MOST_COMPONENTS]; /* of the quantisers, in natural order */
} fl_jpeg_frame;

/* FL_DECLINED as for fl_jpeg_scan_open. */
FL_CHECKED fl_status fl_jpeg_decode_planes(const fl_scan_layout *layout, const fl_jpeg_frame *frame,
                                           const fl_decode_request *request, fl_strip_sink *sink,
                                           fl_error *error);
