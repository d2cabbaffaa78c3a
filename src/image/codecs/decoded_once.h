/* An encoded image that several views are made of. It is decoded once, whole, and each view takes
 * its region from that. A large one is not: there, the parts that no view wants cost more than
 * decoding some twice. */
#pragma once

#include "image/codecs/codec.h"

enum { FL_SHRINKS = 4 };

/* Start from a zeroed one. */
typedef struct fl_shared_image {
    const void *owner; /* whatever tells the caller which image this is; NULL for none */
    fl_image image;
    fl_pixels pixels[FL_SHRINKS];
    fl_buffer *planes[FL_SHRINKS];
} fl_shared_image;

/* An image that decodes through `shared`, which it borrows. */
fl_image fl_shared_image_view(fl_shared_image *shared);
void fl_shared_image_clear(fl_shared_image *shared);
