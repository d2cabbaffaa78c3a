/* Fills a region of an image with a constant or with noise. */
#pragma once

#include "image/canvas/channel_values.h"
#include "image/codecs/codec.h"

typedef struct fl_erasure {
    fl_region region;
    fl_channel_values values;
    bool is_noise; /* If true, standard normal noise is used instead of `values`. */
    uint64_t key;  /* The random seed of the noise. */
} fl_erasure;

/* The image to be erased: a contiguous array of numbers, in HWC or CHW order. */
typedef struct fl_erased {
    void *data;
    fl_dtype dtype;
    int64_t channels, width, height;
    bool channels_last;
} fl_erased;

/* The erasure's region must lie inside the image. */
void fl_erase(const fl_erased *image, const fl_erasure *erasure);
