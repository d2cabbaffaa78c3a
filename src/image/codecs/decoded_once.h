/* Lets several views of an image, such as different random crops, share one decode.
 *
 * The whole image is decoded once for each shrink factor in use, and each view takes its region
 * from the result. An image of over 2^22 pixels after shrinking is decoded separately for each
 * view. At that size, decoding the parts that no view wants costs more than decoding some parts
 * twice. */
#pragma once

#include "image/codecs/codec.h"

enum { FL_SHRINKS = 4 }; /* The shrink factors are 1, 2, 4 and 8. */

/* Zero this struct, and then set `image` and `owner`. Only one thread may use it at a time. */
typedef struct fl_shared_image {
    /* Any pointer by which the caller identifies the image. NULL means that the struct is empty. */
    const void *owner;
    fl_image image;
    /* The whole image in each form that has been decoded, indexed by the log2 of the shrink. */
    fl_pixels pixels[FL_SHRINKS];
    fl_buffer *planes[FL_SHRINKS];
    fl_pixels samples; /* Stored samples are never shrunk. */
} fl_shared_image;

/* Returns an image that decodes through `shared`, which must outlive that image. */
fl_image fl_shared_image_view(fl_shared_image *shared);
/* Releases the decoded pixels and zeroes the struct. */
void fl_shared_image_clear(fl_shared_image *shared);
