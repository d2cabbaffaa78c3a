/* Computes the filter taps for one axis of an image.
 *
 * A tap is a source pixel and its weight. Each output pixel is the weighted sum of a run of
 * consecutive taps. The taps express the crop, the resize and the flip together, so the kernels
 * need no special case for any of them. */
#pragma once

#include "base/memory.h"
#include "kernels/kernels.h"

/* A filter's number is also its radius, in pixels. */
typedef enum fl_filter {
    FL_FILTER_NEAREST,
    FL_FILTER_BILINEAR,
    FL_FILTER_BICUBIC,
    FL_FILTER_LANCZOS,
} fl_filter;

/* Returns true if the filter has negative weights, so that its results may have to be clipped. */
static inline bool fl_filter_overshoots(fl_filter filter) { return filter >= FL_FILTER_BICUBIC; }

/* Returns a filter's weight at this distance from its centre. The filter must not be nearest. */
double fl_filter_at(fl_filter filter, double distance);

/* A range of pixels along one axis, which is read backwards if `mirrored` is set. */
typedef struct fl_pixel_span {
    int64_t start, length;
    bool mirrored;
} fl_pixel_span;

/* The transform of one axis. The span `source` of the stored image is resized to `scaled_length`
 * pixels, and the span `window` of those pixels is kept. */
typedef struct fl_axis {
    fl_pixel_span source;
    int64_t scaled_length;
    fl_pixel_span window;
} fl_axis;

/* Returns true if the axis is neither resized nor flipped, so that its pixels can be copied. */
static inline bool fl_axis_is_copied(const fl_axis *axis) {
    return axis->source.length == axis->scaled_length &&
           axis->source.mirrored == axis->window.mirrored;
}

typedef struct fl_taps {
    fl_buffer *buffer;     /* Holds the three arrays below. */
    int64_t count;         /* The number of output pixels. */
    int64_t first, length; /* The range of source pixels that the taps read. */
    int32_t *starts;       /* Each output pixel's first source pixel, counted from `first`. */
    int32_t *lengths;      /* Each output pixel's number of taps. */
    int16_t *weights;      /* An output pixel's weights add up to 1 << FL_WEIGHT_BITS. */
    size_t stride;         /* The distance in `weights` from one output pixel to the next. */
    /* NULL unless the taps are arranged for stretch_across, and then it replaces the arrays. */
    fl_stretch_block *blocks;
} fl_taps;

/* Computes the taps of Pillow's antialiased filters, for an image that the codec has shrunk by
 * `shrink`. The caller releases taps->buffer. */
FL_CHECKED fl_status fl_taps_create(fl_taps *taps, const fl_axis *axis, fl_filter filter,
                                    int shrink, fl_budget *budget, fl_error *error);
/* Derives from `full` the taps for a subsampled plane, in which a sample covers 1 << shift pixels.
 * The caller releases taps->buffer. */
FL_CHECKED fl_status fl_taps_subsample(fl_taps *taps, const fl_taps *full, int shift,
                                       fl_budget *budget, fl_error *error);
/* Rearranges the taps for the kernel resize_across. `count` is rounded up to a multiple of
 * FL_PIXEL_BLOCK, `stride` becomes the number of tap groups for each pixel, and `lengths` is
 * zeroed. */
FL_CHECKED fl_status fl_taps_group(fl_taps *taps, fl_budget *budget, fl_error *error);
/* Like fl_taps_group, for one plane of an image. If the kernel stretch_across can apply the taps,
 * they become `blocks` instead, and `count` is rounded up to a multiple of FL_STRETCH_BLOCK. */
FL_CHECKED fl_status fl_taps_arrange_for_plane(fl_taps *taps, fl_budget *budget, fl_error *error);
/* Returns the first source pixel that any of `count` runs of taps reads, and subtracts it from
 * their starts. `length` receives the number of pixels from there to the end of the last run. */
int64_t fl_count_from_first(int32_t *starts, const int32_t *lengths, int64_t count,
                            int64_t *length);
