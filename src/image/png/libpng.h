/* Decodes a PNG with libpng. It reads every kind, keeps only the region's rows in memory, and has
 * the last word on a file with any flaw. */
#pragma once

#include "image/codecs/codec.h"

/* These are a codec's `decode` and `decode_samples`. */
fl_decoder fl_libpng_decode, fl_libpng_decode_samples;
