/* Decodes a mask from an image file of one channel. The labels are the numbers that the file
 * stores, which in a palette image are the indexes. */
#pragma once

#include "image/codecs/codec.h"

/* Reads the header, and gives the width and the height once the mask is upright. Fails if the file
 * has colours, or is a JPEG. */
FL_CHECKED fl_status fl_mask_file_open(fl_image *image, const void *data, size_t size,
                                       int64_t upright[2], fl_error *error);
/* Gives the labels upright, in image->stored.dtype and with no padding between rows. */
FL_CHECKED fl_status fl_mask_file_decode(const fl_image *image, fl_budget *budget, fl_buffer **out,
                                         fl_error *error);
