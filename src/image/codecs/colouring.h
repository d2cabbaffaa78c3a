/* Turns the unsigned samples that a file stores into 8-bit RGBA pixels, as Pillow's `convert` does.
 * It serves the codecs whose libraries leave that to the caller. */
#pragma once

#include "image/codecs/codec.h"

typedef enum fl_colouring_kind {
    FL_SHOW_GREY,
    FL_SHOW_INVERTED_GREY,
    FL_SHOW_RGB,
    FL_SHOW_CMYK,
    FL_SHOW_PALETTE, /* The samples must be uint8. */
} fl_colouring_kind;

/* Says what an image's samples mean. */
typedef struct fl_colouring {
    fl_colouring_kind kind;
    fl_dtype dtype; /* uint8 or uint16 */
    int channels;
    unsigned white; /* The sample that becomes level 255. It is 255 for a palette. */
    int alpha;      /* The channel that holds alpha, or 0 if there is none. */
    bool is_premultiplied;
    uint8_t palette[256][FL_PIXEL_BYTES];
} fl_colouring;

/* Makes the pixels of the requested region from that region's `samples`, which it overwrites. The
 * caller releases out->buffer, even after a failure. */
FL_CHECKED fl_status fl_colour_samples(const fl_image *image, const fl_decode_request *request,
                                       const fl_colouring *colouring, const fl_pixels *samples,
                                       fl_pixels *out, fl_error *error);
/* Decodes the region's samples with fl_image_decode_samples(), and colours them. */
FL_CHECKED fl_status fl_decode_and_colour(const fl_image *image, const fl_decode_request *request,
                                          const fl_colouring *colouring, fl_pixels *out,
                                          fl_error *error);
