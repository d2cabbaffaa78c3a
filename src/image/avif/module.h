/* The interface to the AVIF module, which makes all of Feedline's calls to libavif.
 *
 * The module is built from image/avif/libavif/, as base/modules.h describes. Its release is the
 * number in the library's name, which is 16 for libavif.so.16. */
#pragma once

#include "image/codecs/codec.h"

typedef struct fl_avif_module {
    /* Sets the image's size, orientation and stored format from the file's boxes. */
    fl_status (*inspect)(fl_image *image, fl_error *error);
    /* Decodes the whole of the first frame into out->buffer, as samples in `format`. A frame of
     * more than `most_pixels` is refused. */
    fl_status (*decode)(const fl_image *image, fl_sample_format format, int64_t most_pixels,
                        const fl_pixels *out, fl_error *error);
} fl_avif_module;
