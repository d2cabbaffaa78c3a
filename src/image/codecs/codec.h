/* The interface to the image codecs.
 *
 * An fl_image is an image that has not been decoded yet. Opening it reads and checks the header, so
 * that a crop can be chosen before any pixel is decoded. A codec then decodes one region: to 8-bit
 * RGBA pixels, to separate planes, or to the samples that the file stores. Codecs keep no state
 * between calls. */
#pragma once

#include "base/memory.h"
#include "io/cache/kv.h"
#include "kernels/cast.h"
#include "kernels/kernels.h"

#define FL_LONGEST_SIDE (INT64_C(1) << 28)

typedef struct fl_region {
    int64_t x, y, width, height;
} fl_region;

typedef enum fl_colour_model {
    FL_MODEL_GREY,  /* The first channel is grey, and 0 is black. */
    FL_MODEL_RGB,   /* The first three channels are red, green and blue. */
    FL_MODEL_OTHER, /* Palette indexes, inks or inverted grey. Only `decode` knows the colours. */
} fl_colour_model;

/* Describes the samples that a file stores for each pixel. */
typedef struct fl_sample_format {
    fl_dtype dtype; /* The narrowest dtype that holds a sample. */
    int channels;
    fl_colour_model model;
    bool has_alpha; /* True if the channel that follows the model's own channels is alpha. */
} fl_sample_format;

/* Returns the bytes in one pixel. */
static inline int64_t fl_pixel_size(fl_sample_format format) {
    return format.channels * fl_dtype_size(format.dtype);
}

/* A decoded region, as RGBA pixels or as interleaved samples. */
typedef struct fl_pixels {
    fl_buffer *buffer; /* Owns the pixels. It may also hold pixels that surround the region. */
    uint8_t *data;     /* The region's top left pixel. */
    size_t stride;     /* The bytes from one row to the next. */
    /* A constant string if the pixels are unlikely to be what the user wants, or else NULL. */
    const char *warning;
} fl_pixels;

/* Describes the planes that an image's codec can produce. */
typedef struct fl_planar {
    int count; /* 3 for colour, 1 for grey, or 0 if the image is not available as planes. */
    /* The chroma subsampling, horizontal and vertical. The second and third planes have one sample
     * for every 1 << shift pixels. */
    int shifts[2];
    bool is_rgb; /* If false, the planes are Y, Cb and Cr, which `matrix` converts to RGB. */
    fl_colour_matrix matrix;
    bool is_inexact; /* True if the planes are rounded differently from the codec's RGBA pixels. */
} fl_planar;

/* Returns the matrix from YCbCr to RGB, given the weights of red and blue in luma (Kr and Kb). */
fl_colour_matrix fl_colour_matrix_for(double red, double blue, bool is_full_range);

/* The rows [top, end), counted from the top of the requested region. */
typedef struct fl_rows {
    int64_t top, end;
} fl_rows;

/* A strip is a run of consecutive rows of each plane, within the requested region. */
typedef struct fl_strip {
    const uint8_t *data[3]; /* The first row of the strip, in each plane. */
    size_t strides[3];
    fl_rows rows[2]; /* Index 0 is for the first plane, and index 1 for the other two. */
} fl_strip;

/* Receives a region's strips from the top down. A strip is valid only during `take`, so each strip
 * must begin with the earlier rows that the sink still needs. The arrays are indexed like
 * fl_strip's `rows`. */
typedef struct fl_strip_sink {
    void (*take)(struct fl_strip_sink *sink, const fl_strip *strip);
    int64_t tallest[2]; /* The most rows that the sink needs at once. */
    int64_t needed[2];  /* The first row that the sink still needs. `take` updates this. */
} fl_strip_sink;

typedef struct fl_image {
    const struct fl_codec *codec;
    const uint8_t *data; /* The encoded bytes, or whatever else the codec reads. Borrowed. */
    size_t size;
    int64_t width, height;   /* The size as stored, before `orientation` is applied. */
    int orientation;         /* The EXIF orientation, from 1 to 8. */
    int max_shrink;          /* The codec can divide both sides by any power of two up to this. */
    int channels;            /* Set for an array, and otherwise 0. */
    bool channels_last;      /* True for an array in HWC order. */
    bool is_raw;             /* True for an array whose channels are not colours. */
    fl_sample_format stored; /* What fl_image_decode_samples() gives. */
    fl_planar planar;
} fl_image;

/* Names the format of stored JPEG indexes. Change it whenever a JPEG's marks would change. */
#define FL_JPEG_INDEX_FORMAT "jpeg marks 1"

/* Where JPEG indexes are kept between decodes. image/jpeg/scan.h explains these indexes. The
 * WebP codec keeps its notes in the same file. The counters are not atomic, so each thread needs
 * its own struct. */
typedef struct fl_jpeg_indexes {
    fl_kv *kv; /* The key-value file that holds the indexes, or NULL if they are not kept. */
    int64_t found, built; /* How many indexes were found in `kv`, and how many were built for it. */
} fl_jpeg_indexes;

typedef struct fl_decode_request {
    /* The region to decode, in the coordinates of the shrunk image. The sides of the shrunk image
     * are rounded up. */
    fl_region region;
    fl_region chroma; /* For decode_planes, the region of the second and third planes. */
    int shrink; /* Both sides are divided by this power of two, which is at most `max_shrink`. */
    fl_budget *budget;
    fl_jpeg_indexes *indexes; /* This may be NULL. */
} fl_decode_request;

typedef fl_status fl_decoder(const fl_image *image, const fl_decode_request *request,
                             fl_pixels *out, fl_error *error);

typedef struct fl_codec {
    /* Reads the header into `image`. Decoding a region may never reach the end of the file, so if
     * the file may be truncated, this must fail or else hand the image to a codec that checks. */
    fl_status (*inspect)(fl_image *image, fl_error *error);
    /* A codec has `decode`, `decode_planes` or both. `decode` produces RGBA pixels. The caller
     * releases out->buffer, even after a failure. */
    fl_decoder *decode;
    /* Passes the region's planes to `sink`. If the codec also has `decode`, this may return
     * FL_DECLINED before the first strip, and the caller then uses `decode`. */
    fl_status (*decode_planes)(const fl_image *image, const fl_decode_request *request,
                               fl_strip_sink *sink, fl_error *error);
    /* Implements fl_image_decode_samples(). A codec needs none if its RGBA pixels hold every
     * sample. */
    fl_decoder *decode_samples;
} fl_codec;

extern const fl_codec fl_jpeg_codec, fl_png_codec, fl_webp_codec, fl_bmp_codec, fl_tiff_codec,
    fl_netpbm_codec, fl_gif_codec, fl_avif_codec;
/* `inspect` switches to these for a file without its end mark. They fail if it lacks pixels too. */
extern const fl_codec fl_unterminated_jpeg_codec, fl_unterminated_png_codec;

/* Fails if a side is under 1 or over FL_LONGEST_SIDE, or if the area is over the pixel limit.
 * `verb` goes into the message, as "is" does in "the image is 3x2". */
FL_CHECKED fl_status fl_image_check_size(const char *verb, int64_t width, int64_t height,
                                         fl_error *error);
/* Chooses the codec from the first bytes, and reads the header. The image borrows `data`, and needs
 * no freeing. */
FL_CHECKED fl_status fl_image_open(fl_image *image, const void *data, size_t size, fl_error *error);
/* Decodes a region to interleaved samples in the format `image->stored`, in the machine's byte
 * order. Values are not scaled, and a palette image gives its indexes. `request->shrink` must be 1.
 * The caller releases out->buffer, even after a failure. */
FL_CHECKED fl_status fl_image_decode_samples(const fl_image *image,
                                             const fl_decode_request *request, fl_pixels *out,
                                             fl_error *error);
/* Keeps the first `channels` bytes of each RGBA pixel, and closes the gaps within each row. */
void fl_pixels_keep_channels(const fl_pixels *pixels, fl_region region, int channels);
/* Wraps an array of uint8, uint16 or float32 as an image, which borrows `data`. Unless the array is
 * uint8 with 1, 3 or 4 channels, only the wide pass can read it. */
fl_image fl_image_from_array(const void *data, fl_dtype dtype, int64_t width, int64_t height,
                             int channels, bool channels_last);
bool fl_image_is_array(const fl_image *image);

/* ---- For codecs */

/* Allocates RGBA pixels for the region `held`, and points out->data at the region `wanted` inside
 * it. The codec writes the rows of `held` from out->buffer->data. */
FL_CHECKED fl_status fl_pixels_create(fl_pixels *out, fl_region held, fl_region wanted,
                                      fl_budget *budget, fl_error *error);
/* The same, for pixels of `pixel_size` bytes. */
FL_CHECKED fl_status fl_samples_create(fl_pixels *out, fl_region held, fl_region wanted,
                                       int64_t pixel_size, fl_budget *budget, fl_error *error);
/* Returns the format of grey or RGB samples. An even number of channels includes alpha. */
static inline fl_sample_format fl_plain_samples(fl_dtype dtype, int channels) {
    return (fl_sample_format){dtype, channels, channels < 3 ? FL_MODEL_GREY : FL_MODEL_RGB,
                              .has_alpha = channels % 2 == 0};
}
FL_CHECKED fl_status fl_jpeg_inspect(fl_image *image, fl_error *error);
FL_CHECKED fl_status fl_png_inspect(fl_image *image, fl_error *error);

#define FL_TRUNCATED(error, format) FL_FAIL(error, FL_ERROR_DATA, "the " format " is truncated")
#define FL_DAMAGED(error, format, cause)                                                           \
    FL_FAIL(error, FL_ERROR_DATA, "the " format " is damaged: %s", cause)
