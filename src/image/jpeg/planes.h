/* Decodes a region of a JPEG to red, green and blue planes, or to one grey plane. Only the
 * MCUs under the region are transformed. The planes are delivered in strips that are small enough
 * to stay in the CPU cache until they have been resized.
 *
 * It would be a little faster to resize Y, Cb and Cr and convert the result. But ringing takes
 * saturated colours out of range, and they must be clipped before they are averaged to stay close
 * to Pillow's result. */
#pragma once

#include "image/jpeg/coefficients.h"

/* What decoding needs from the JPEG's frame header and quantisation tables. */
typedef struct fl_jpeg_frame {
    int64_t width, height;
    int components;
    /* The chroma subsampling, horizontal and vertical. An MCU has 1 << shift luma blocks in that
     * direction, and one block of each chroma component. */
    int shifts[2];
    /* Each component's quantisation table, in natural order rather than zigzag order. */
    const uint16_t *steps[FL_MOST_COMPONENTS];
} fl_jpeg_frame;

/* Passes the request's region to `sink`. `layout->transposes` must be true. Returns FL_DECLINED,
 * before the first strip, if fl_jpeg_coefficients_open() does. */
FL_CHECKED fl_status fl_jpeg_decode_planes(const fl_scan_layout *layout, const fl_jpeg_frame *frame,
                                           const fl_decode_request *request, fl_strip_sink *sink,
                                           fl_error *error);
