/* A baseline JPEG's Y, Cb and Cr, each at its own size, from the blocks under a region. They
 * come in strips, which stay in the cache until they have been resized. */
#pragma once

#include "image/jpeg_scan.h"

/* Luma has one or two blocks each way in a unit, and chroma one. Each table of steps is in natural
 * order. FL_END as for fl_jpeg_scan_open. */
FL_CHECKED fl_status fl_jpeg_decode_planes(const fl_scan_layout *layout, const fl_planar *planar,
                                           const uint16_t *const steps[],
                                           const fl_decode_request *request, fl_strip_sink *sink,
                                           fl_error *error);
