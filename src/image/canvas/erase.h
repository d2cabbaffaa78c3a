/* Filling a region of an image, of levels or of floats, with one value or with noise. */
#pragma once

#include "image/codecs/codec.h"

typedef struct fl_erasure {
    fl_region region;
    float values[4]; /* by channel */
    bool is_noise;   /* of a standard normal distribution, in place of those */
    uint64_t key;    /* of the noise */
} fl_erasure;

/* Numbers in C order: uint8, or floats. */
typedef struct fl_erased {
    void *data;
    fl_dtype dtype;
    int64_t channels, width, height;
    bool channels_last;
} fl_erased;

void fl_erase(const fl_erased *image, const fl_erasure *erasure);
