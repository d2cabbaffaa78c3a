/* A canvas is an image together with the transforms that have been asked of it.
 *
 * Crops, flips, one resize, the conversion to floats and the channel layout are only recorded,
 * which costs nothing. fl_canvas_render() then decodes the region that they need and applies them
 * all in one pass.
 *
 * A transform that does not fit that pass, such as a second resize, padding or a change of colour,
 * rasterises the canvas: it renders the image so far into a buffer, which becomes the new source.
 *
 * A canvas can also only measure. It then follows the size of the image from the header alone, and
 * records its moves (see moves.h), but never has pixels. Whatever only changes colours must return
 * at once on such a canvas, before it rasterises.
 *
 * A canvas is *wide* unless it holds 8-bit grey, RGB or RGBA. A wide canvas can only be cropped,
 * flipped, resized, padded and erased, and has a pass of its own (see image/wide/wide.h).
 *
 * Coordinates refer to the image as it would look after the transforms so far. A "level" is one
 * 8-bit channel value. Only one thread may use a canvas at a time. */
#pragma once

#include "column/type.h"
#include "image/canvas/erase.h"
#include "image/render/taps.h"

/* Horizontal and vertical. Arrays of two are often indexed by this. */
typedef enum fl_direction { FL_ACROSS, FL_DOWN } fl_direction;

/* The layout and type of rendered pixels. To make a float, an integer is divided by the highest
 * value of its dtype if `is_normalised` is set. The channel's mean is then subtracted, and the
 * result is divided by the channel's deviation. */
typedef struct fl_pixel_format {
    int channels;       /* 1 (grey), 3 (RGB) or 4 (RGBA), or any number if the canvas is wide. */
    bool channels_last; /* True for HWC order, false for CHW. */
    fl_dtype dtype;     /* The canvas's own dtype, or float16, bfloat16 or float32. */
    bool is_normalised;
    fl_channel_values mean, deviation;
} fl_pixel_format;

/* The filter taps for a planar image, kept so that the next frame of a clip can reuse them. Zero
 * this struct before its first use. */
typedef struct fl_plane_taps {
    uint64_t geometry; /* A hash of the crop, resize and filter that the taps were made for. */
    /* Index 0 is for the first plane. Index 1 is for the chroma planes, and is empty if they are
     * not subsampled in that direction. */
    fl_taps across[2], down[2];
} fl_plane_taps;

void fl_plane_taps_free(fl_plane_taps *taps);

typedef struct fl_canvas {
    fl_image source;
    fl_buffer *held; /* Owns the source's pixels once the canvas is rasterised; NULL before. */
    fl_axis axes[2]; /* The transforms of the source's own axes, before any transposition. */
    bool transposed; /* True if the source's rows become the result's columns. */
    bool resized;    /* True if the axes already record a resize. */
    fl_filter filter;
    fl_dtype dtype; /* The pixels' dtype before `format` applies: uint8, uint16 or float32. */
    bool is_raw;    /* True if the channels are the source's own samples, and are not colours. */
    fl_pixel_format format;
    fl_vector erasures; /* The fl_erasure entries to apply once the floats have been written. */
    bool only_measures; /* If true, the canvas must not be rasterised or rendered. */
    fl_vector *moves;   /* The caller's record of fl_move entries, or NULL for none. */
    /* The caller's boxes, for steps that depend on them, or NULL. These need `moves` too. */
    struct fl_boxes *boxes;
    fl_budget *budget;
    fl_plane_taps *kept_taps; /* The caller's cache of taps, or NULL for none. */
    fl_jpeg_indexes *indexes; /* The caller's JPEG indexes, or NULL for none. */
    int64_t decode_time;      /* The nanoseconds spent in the codec so far. */
    const char *warning;      /* What the codec has warned of, as in fl_pixels, or NULL. */
} fl_canvas;

/* Starts a canvas that shows `source` upright, as its EXIF orientation directs. The canvas borrows
 * the source's bytes. Its buffers are charged to `budget`. */
void fl_canvas_init(fl_canvas *canvas, const fl_image *source, fl_budget *budget);
void fl_canvas_free(fl_canvas *canvas);
/* Discards the recorded crops, flips and resize, and applies this EXIF orientation instead. */
void fl_canvas_orient(fl_canvas *canvas, int orientation);

static inline bool fl_canvas_is_wide(const fl_canvas *canvas) {
    return canvas->dtype != FL_UINT8 || canvas->is_raw ||
           !fl_is_channel_count(canvas->format.channels);
}

/* Like fl_image_check_size(), but a pixel counts once for every four bytes that it has on this
 * canvas. */
FL_CHECKED fl_status fl_canvas_check_size(const fl_canvas *canvas, const char *verb, int64_t width,
                                          int64_t height, fl_error *error);
/* If the format only casts the pixels to float32, makes that the canvas's dtype, so that later work
 * is done on floats. This may rasterise the canvas. */
FL_CHECKED fl_status fl_canvas_finish_cast(fl_canvas *canvas, fl_error *error);
/* Makes the image grey (1 channel) or RGB (3), as Pillow's convert() does. The canvas must not be
 * wide. This may rasterise it. */
FL_CHECKED fl_status fl_canvas_convert(fl_canvas *canvas, int channels, fl_error *error);

/* Returns the current width or height. */
int64_t fl_canvas_length(const fl_canvas *canvas, fl_direction direction);
/* The region must lie inside the canvas. */
void fl_canvas_crop(fl_canvas *canvas, fl_region region);
void fl_canvas_flip(fl_canvas *canvas, fl_direction direction);
/* Records a resize, first rasterising the canvas if a resize is already recorded. */
FL_CHECKED fl_status fl_canvas_resize(fl_canvas *canvas, int64_t width, int64_t height,
                                      fl_filter filter, fl_error *error);

/* These mean what they do in torchvision. REFLECT mirrors the image without repeating the edge
 * pixel, and SYMMETRIC repeats it. */
typedef enum fl_pad_mode {
    FL_PAD_CONSTANT,
    FL_PAD_EDGE,
    FL_PAD_REFLECT,
    FL_PAD_SYMMETRIC
} fl_pad_mode;

typedef struct fl_padding {
    int64_t left, top, right, bottom;
    fl_pad_mode mode;
    fl_channel_values fill; /* For FL_PAD_CONSTANT. The canvas's dtype must hold the values. */
} fl_padding;

/* Rasterises the canvas and adds a border. */
FL_CHECKED fl_status fl_canvas_pad(fl_canvas *canvas, const fl_padding *padding, fl_error *error);

/* Returns the pixel of a line that appears at `index` after padding, or -1 for the fill colour.
 * `index` may lie outside [0, length). */
int64_t fl_padded_index(int64_t index, int64_t length, fl_pad_mode mode);

/* Overwrites a region. The canvas is rasterised and erased at once, unless its format is
 * normalised or has 16-bit floats. Then it is erased at the end of fl_canvas_render(). */
FL_CHECKED fl_status fl_canvas_erase(fl_canvas *canvas, const fl_erasure *erasure, fl_error *error);

/* Rendered pixels of the canvas's dtype, in CHW order, with no padding between rows. */
typedef struct fl_raster {
    uint8_t *data;
    int64_t width, height;
    int channels;
} fl_raster;

/* Renders the image so far, unless that is already done. The canvas owns the pixels, and the caller
 * may change them in place. */
FL_CHECKED fl_status fl_canvas_rasterise(fl_canvas *canvas, fl_raster *out, fl_error *error);
/* Allocates an uninitialised raster with the canvas's channels and dtype. Fails if the size is over
 * the limits for an image. */
FL_CHECKED fl_status fl_canvas_create_raster(const fl_canvas *canvas, int64_t width, int64_t height,
                                             fl_buffer **out, fl_error *error);
/* Makes `raster` the source and discards the recorded geometry. The canvas takes ownership of the
 * buffer, which is NULL if the canvas only measures. */
void fl_canvas_start_from(fl_canvas *canvas, fl_buffer *raster, int64_t width, int64_t height);

/* Decodes and transforms the image, and writes it to `out` in `format`. `out` must have room for
 * width * height * channels values. */
FL_CHECKED fl_status fl_canvas_render(fl_canvas *canvas, const fl_pixel_format *format, void *out,
                                      fl_error *error);
