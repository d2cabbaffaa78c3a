/* For each pixel along one axis of the result, the stored pixels that it is made of and their
 * weights. Crop, resize and flip are all in these, so the kernels know of none of them. */
#pragma once

#include "base/memory.h"

typedef enum fl_filter { FL_FILTER_NEAREST, FL_FILTER_BILINEAR, FL_FILTER_BICUBIC } fl_filter;

/* A stretch of a line of pixels, read forwards or backwards. */
typedef struct fl_pixel_span {
    int64_t start, length;
    bool mirrored;
} fl_pixel_span;

/* The `source` pixels are resized to `scaled_length`, and `window` of those are kept. */
typedef struct fl_axis {
    fl_pixel_span source;
    int64_t scaled_length;
    fl_pixel_span window;
} fl_axis;

typedef struct fl_taps {
    fl_buffer *buffer;
    int64_t count;         /* results */
    int64_t first, length; /* the stored pixels that any of them needs */
    int32_t *starts;       /* counted from `first` */
    int32_t *lengths;
    int16_t *weights;
    size_t stride; /* between the weights of two results */
} fl_taps;

/* Pillow's antialiased filters, on an image that the codec has shrunk by `shrink`. The caller
 * releases taps->buffer. */
FL_CHECKED fl_status fl_taps_create(fl_taps *taps, const fl_axis *axis, fl_filter filter,
                                    int shrink, fl_budget *budget, fl_error *error);
/* The same filter, for a plane in which each sample stands for 1 << shift of those pixels. */
FL_CHECKED fl_status fl_taps_subsample(fl_taps *taps, const fl_taps *full, int shift,
                                       fl_budget *budget, fl_error *error);
/* Lays the weights out for resize_across, and makes `count` whole blocks and `stride` groups. */
FL_CHECKED fl_status fl_taps_group(fl_taps *taps, fl_budget *budget, fl_error *error);
