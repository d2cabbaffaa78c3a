/* An image that has not been decoded yet. Its header is read and checked first, so that the crop
 * can be chosen before any pixel is; then a region is decoded, to RGBA or to its own planes. */
#pragma once

#include "base/memory.h"
#include "io/cache/kv.h"
#include "kernels/kernels.h"

#define FL_LONGEST_SIDE (INT64_C(1) << 28)

typedef struct fl_region {
    int64_t x, y, width, height;
} fl_region;

/* A decoded region. The buffer may hold more around it. */
typedef struct fl_pixels {
    fl_buffer *buffer;
    uint8_t *data;
    size_t stride;
} fl_pixels;

/* How an image lies in planes, if its codec can give those. */
typedef struct fl_planar {
    int count; /* 3; 1 if it is grey; 0 if it has none */
    /* The second and third have one sample for 1 << shift pixels, across and down. */
    int shifts[2];
    bool is_rgb; /* else `matrix` converts them */
    fl_colour_matrix matrix;
    bool is_inexact; /* they are rounded otherwise than the codec's pixels */
} fl_planar;

/* From the shares of red and blue in luma. */
fl_colour_matrix fl_colour_matrix_for(double red, double blue, bool is_full_range);

/* Rows of a region, counted from its top. */
typedef struct fl_rows {
    int64_t top, end;
} fl_rows;

/* Some rows of each plane's region. Pairs here are for the first plane and for the others. */
typedef struct fl_strip {
    const uint8_t *data[3];
    size_t strides[3];
    fl_rows rows[2];
} fl_strip;

/* Takes strips from the top down, each of which begins with the rows that it still needs. */
typedef struct fl_strip_sink {
    void (*take)(struct fl_strip_sink *sink, const fl_strip *strip);
    int64_t tallest[2]; /* the most rows that it needs at once */
    int64_t needed[2];  /* the first that it still needs; set by `take` */
} fl_strip_sink;

typedef struct fl_image {
    const struct fl_codec *codec;
    const uint8_t *data;
    size_t size;
    int64_t width, height; /* as stored */
    int orientation;       /* EXIF's, 1 to 8 */
    int max_shrink;        /* the codec can divide both sides by a power of two up to this */
    int channels;          /* of an array */
    bool channels_last;    /* of an array */
    fl_planar planar;
    bool can_be_labels, gives_labels;
} fl_image;

/* It changes with anything that changes a JPEG's marks. */
#define FL_JPEG_INDEX_FORMAT "jpeg marks 1"

typedef struct fl_jpeg_indexes {
    fl_kv *kv; /* NULL if they are not kept */
    int64_t found, built;
} fl_jpeg_indexes;

typedef struct fl_decode_request {
    fl_region region; /* of the shrunk image, whose sides are rounded up */
    fl_region chroma; /* of the second and third planes, if those are asked for */
    int shrink;
    fl_budget *budget;
    fl_jpeg_indexes *indexes; /* optional */
} fl_decode_request;

typedef struct fl_codec {
    /* Also finds a file that is cut short, since `decode` may never get that far. */
    fl_status (*inspect)(fl_image *image, fl_error *error);
    /* A codec has either of these or both. With both, the second may at once return FL_DECLINED, to
     * leave the image to the first. The caller releases out->buffer, after a failure too. */
    fl_status (*decode)(const fl_image *image, const fl_decode_request *request, fl_pixels *out,
                        fl_error *error);
    fl_status (*decode_planes)(const fl_image *image, const fl_decode_request *request,
                               fl_strip_sink *sink, fl_error *error);
} fl_codec;

extern const fl_codec fl_jpeg_codec, fl_png_codec, fl_webp_codec, fl_bmp_codec;

/* Refuses a size that no image may have. `verb` is as in "the image is 3x2". */
FL_CHECKED fl_status fl_image_check_size(const char *verb, int64_t width, int64_t height,
                                         fl_error *error);
/* Chooses the codec by content and reads the header. The bytes are borrowed. */
FL_CHECKED fl_status fl_image_open(fl_image *image, const void *data, size_t size, fl_error *error);
/* Makes an open image one channel of labels: grey levels, or the numbers of a PNG's palette. */
FL_CHECKED fl_status fl_image_take_as_labels(fl_image *image, fl_error *error);
/* Pixels that are already decoded: 1, 3 or 4 channels of uint8. They are borrowed. */
fl_image fl_image_from_array(const void *data, int64_t width, int64_t height, int channels,
                             bool channels_last);

/* ---- For codecs */

/* Makes room for `held`, of which the caller wants `wanted`. Rows start at out->buffer->data. */
FL_CHECKED fl_status fl_pixels_create(fl_pixels *out, fl_region held, fl_region wanted,
                                      fl_budget *budget, fl_error *error);
FL_CHECKED fl_status fl_jpeg_inspect(fl_image *image, fl_error *error);
/* The orientation in an EXIF block; 1 if it has none or is broken. */
int fl_exif_orientation(const uint8_t *data, size_t size);

#define FL_TRUNCATED(error, format) FL_FAIL(error, FL_ERROR_DATA, "the " format " is truncated")
#define FL_DAMAGED(error, format, cause)                                                           \
    FL_FAIL(error, FL_ERROR_DATA, "the " format " is damaged: %s", cause)
