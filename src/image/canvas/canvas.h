/* An image in the making. Crops, flips, one resize, scaling to floats and the layout are only noted
 * here; fl_canvas_render then decodes what they need and does them all in one pass.
 *
 * What does not fit that pass (a second resize, padding, a change of colour) renders what there is
 * so far and goes on from those pixels. Coordinates are those of the image as it would look by now.
 */
#pragma once

#include "image/canvas/erase.h"
#include "image/render/taps.h"

typedef enum fl_direction { FL_ACROSS, FL_DOWN } fl_direction;

typedef struct fl_pixel_format {
    int channels; /* 1, 3 or 4 */
    bool channels_last;
    fl_dtype dtype; /* uint8, or the float that levels are scaled to as follows */
    bool to_unit_range;
    float mean[4], deviation[4];
} fl_pixel_format;

/* The taps of a planar image, which the next frame of a clip can use again. Start from a zeroed
 * one.
 */
typedef struct fl_plane_taps {
    uint64_t geometry;          /* a hash of what they are for */
    fl_taps across[2], down[2]; /* of the first plane, and of the others */
} fl_plane_taps;

void fl_plane_taps_free(fl_plane_taps *taps);

typedef struct fl_canvas {
    fl_image source;
    fl_buffer *held; /* the source's pixels, if they were rendered here */
    fl_axis axes[2]; /* the stored image's, by fl_direction */
    bool transposed; /* the stored rows are the result's columns */
    bool resized;
    fl_filter filter;
    fl_pixel_format format;
    fl_vector erasures; /* of fl_erasure: for the floats, once they are written */
    bool is_mask;       /* its levels are labels, which are moved but never changed or blended */
    uint8_t mask_fill[FL_PIXEL_BYTES];
    fl_budget *budget;
    fl_plane_taps *kept_taps; /* optional */
    fl_jpeg_indexes *indexes; /* optional */
    int64_t decode_time;
} fl_canvas;

/* Starts from the source, turned upright. */
void fl_canvas_init(fl_canvas *canvas, const fl_image *source, fl_budget *budget);
void fl_canvas_free(fl_canvas *canvas);
/* Forgets all geometry, and starts from the source with this EXIF orientation. */
void fl_canvas_orient(fl_canvas *canvas, int orientation);

int64_t fl_canvas_length(const fl_canvas *canvas, fl_direction direction);
/* The region must lie inside the canvas. */
void fl_canvas_crop(fl_canvas *canvas, fl_region region);
void fl_canvas_flip(fl_canvas *canvas, fl_direction direction);
FL_CHECKED fl_status fl_canvas_resize(fl_canvas *canvas, int64_t width, int64_t height,
                                      fl_filter filter, fl_error *error);

typedef enum fl_pad_mode {
    FL_PAD_CONSTANT,
    FL_PAD_EDGE,
    FL_PAD_REFLECT,
    FL_PAD_SYMMETRIC
} fl_pad_mode;

typedef struct fl_padding {
    int64_t left, top, right, bottom;
    fl_pad_mode mode;
    uint8_t fill[FL_PIXEL_BYTES];
} fl_padding;

FL_CHECKED fl_status fl_canvas_pad(fl_canvas *canvas, const fl_padding *padding, fl_error *error);

/* The pixel that shows at `index`, which may lie outside [0, length); -1 for the fill. */
int64_t fl_padded_index(int64_t index, int64_t length, fl_pad_mode mode);
FL_CHECKED fl_status fl_canvas_erase(fl_canvas *canvas, const fl_erasure *erasure, fl_error *error);

/* Levels, a plane after the other. */
typedef struct fl_raster {
    uint8_t *data;
    int64_t width, height;
    int channels;
} fl_raster;

/* Renders what there is so far, unless that is done, to levels that the caller may change. */
FL_CHECKED fl_status fl_canvas_rasterise(fl_canvas *canvas, fl_raster *out, fl_error *error);
/* Room for other such levels, and a way to go on from them, which takes the buffer. */
FL_CHECKED fl_status fl_canvas_create_raster(const fl_canvas *canvas, int64_t width, int64_t height,
                                             fl_buffer **out, fl_error *error);
void fl_canvas_start_from(fl_canvas *canvas, fl_buffer *raster, int64_t width, int64_t height);

/* Writes the result, in `format`, to `out`. */
FL_CHECKED fl_status fl_canvas_render(fl_canvas *canvas, const fl_pixel_format *format, void *out,
                                      fl_error *error);
