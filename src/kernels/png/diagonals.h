/* The source of the vector tiers' `unfilter`. Each byte of a vector, called a lane, belongs to one
 * row. A tile of 16 bytes from each row is transposed into 16 such vectors, unfiltered one vector
 * after another, and transposed back. Every filter is computed in every lane, and masks choose.
 *
 * A tier's file defines FL_PNG_LANES, includes this, and then defines the operations below. */
#pragma once

#include <stdbool.h>
#include <string.h>

#include "kernels/png/png.h"

#define INLINE static inline __attribute__((always_inline))

enum { TILE = 16 };

typedef uint8_t lanes __attribute__((vector_size(FL_PNG_LANES)));

/* Each 128-bit part of the vector is TILE bytes of one row. Those rows lie `gap` bytes apart. */
INLINE lanes load_parts(const uint8_t *at, size_t gap);
INLINE void store_parts(uint8_t *at, size_t gap, lanes parts);
/* These interleave the bytes of the low halves, or of the high halves, of each 128-bit part. */
INLINE lanes zip_low(lanes a, lanes b);
INLINE lanes zip_high(lanes a, lanes b);
/* Moves each byte to the next lane, and puts the byte at `first` in lane 0. */
INLINE lanes push_in(const uint8_t *first, lanes bytes);
INLINE lanes minimum(lanes a, lanes b);
INLINE lanes maximum(lanes a, lanes b);
INLINE lanes excess(lanes a, lanes b); /* a - b, or 0 if b is larger. */
INLINE lanes mean(lanes a, lanes b);   /* Rounded down. */
INLINE lanes choose(lanes mask, lanes if_set, lanes if_clear);

INLINE void transpose(lanes tile[TILE]) {
#pragma GCC unroll 4
    for (int round = 0; round < 4; round++) {
        lanes zipped[TILE];
#pragma GCC unroll 8
        for (size_t i = 0; i < TILE / 2; i++) {
            zipped[2 * i] = zip_low(tile[i], tile[i + TILE / 2]);
            zipped[2 * i + 1] = zip_high(tile[i], tile[i + TILE / 2]);
        }
#pragma GCC unroll 16
        for (size_t i = 0; i < TILE; i++)
            tile[i] = zipped[i];
    }
}

/* Paeth's predictor, without leaving 8 bits. It is the higher of the other two neighbours if the
 * corner is at most a third of the way up from the lower one. It is the lower one if the corner is
 * at least two thirds of the way up. In between, it is the corner. */
INLINE lanes paeth(lanes left, lanes above, lanes corner) {
    lanes low = minimum(left, above), high = maximum(left, above);
    lanes over_low = excess(corner, low), under_high = excess(high, corner);
    lanes takes_high = (lanes)(excess(over_low, excess(under_high, over_low)) == 0);
    lanes takes_low = (lanes)(excess(under_high, excess(over_low, under_high)) == 0);
    return choose(takes_high, high, choose(takes_low, low, corner));
}

/* Masks of the lanes whose filters use each neighbour, and of the lanes that average. */
typedef struct filter_masks {
    lanes left, above, corner, average;
} filter_masks;

INLINE filter_masks masks_of(const uint8_t *filters) {
    lanes filter;
    memcpy(&filter, filters, sizeof filter);
    return (filter_masks){.left = (lanes)((filter != FL_PNG_NONE) & (filter != FL_PNG_UP)),
                          .above = (lanes)(filter >= FL_PNG_UP),
                          .corner = (lanes)(filter == FL_PNG_PAETH),
                          .average = (lanes)(filter == FL_PNG_AVERAGE)};
}

/* None, Sub and Up are Paeth with zeros in place of the neighbours that they do not use. */
INLINE lanes predict(const filter_masks *masks, lanes left, lanes above, lanes corner) {
    return choose(masks->average, mean(left, above),
                  paeth(left & masks->left, above & masks->above, corner & masks->corner));
}

/* The last pixel of each row and the pixel above it, one vector for each byte, oldest first. */
typedef struct last_pixels {
    lanes own[FL_PNG_LARGEST_PIXEL], above[FL_PNG_LARGEST_PIXEL];
} last_pixels;

/* Since a row is one pixel ahead of the next, its left neighbour is the next row's upper one. */
INLINE lanes unfilter_diagonal(lanes filtered, const uint8_t *above_band, last_pixels *last,
                               const filter_masks *masks, size_t pixel_size) {
    lanes above = push_in(above_band, last->own[0]);
    lanes result = filtered + predict(masks, last->own[0], above, last->above[0]);
#pragma GCC unroll 4
    for (size_t i = 1; i < pixel_size; i++) {
        last->own[i - 1] = last->own[i];
        last->above[i - 1] = last->above[i];
    }
    last->own[pixel_size - 1] = result;
    last->above[pixel_size - 1] = above;
    return result;
}

/* Unfilters the FL_PNG_LANES rows from row `top`. The zeros of the left margins unfilter to zeros,
 * so a row needs no special start. */
INLINE void unfilter_lanes(const fl_png_band *band, size_t top, size_t pixel_size) {
    uint8_t *first = band->first + top * band->stride;
    const uint8_t *above = first - band->stride;
    size_t slant = band->stride - pixel_size, end = band->size + (FL_PNG_LANES - 1) * pixel_size;
    filter_masks masks = masks_of(band->filters + top);
    last_pixels last = {0};
    for (size_t x = 0; x < end; x += TILE) {
        lanes tile[TILE];
#pragma GCC unroll 16
        for (size_t y = 0; y < TILE; y++)
            tile[y] = load_parts(first + y * slant + x, TILE * slant);
        transpose(tile);
#pragma GCC unroll 16
        for (size_t i = 0; i < TILE; i++)
            tile[i] = unfilter_diagonal(tile[i], above + x + i, &last, &masks, pixel_size);
        transpose(tile);
#pragma GCC unroll 16
        for (size_t y = 0; y < TILE; y++)
            store_parts(first + y * slant + x, TILE * slant, tile[y]);
    }
}

/* Palette images seldom use a filter that looks left, and compilers vectorise the other two. */
static bool looks_left(const fl_png_band *band) {
    for (size_t y = 0; y < band->rows; y++)
        if (band->filters[y] != FL_PNG_NONE && band->filters[y] != FL_PNG_UP)
            return true;
    return false;
}

/* Each size of pixel gets a loop of its own, which keeps the last pixels in registers. */
static void unfilter_diagonals(const fl_png_band *band) {
    if (!looks_left(band)) {
        fl_png_kernels_plain.unfilter(band);
        return;
    }
    for (size_t top = 0; top < band->rows; top += FL_PNG_LANES) {
        if (band->pixel_size == 1)
            unfilter_lanes(band, top, 1);
        else if (band->pixel_size == 2)
            unfilter_lanes(band, top, 2);
        else if (band->pixel_size == 3)
            unfilter_lanes(band, top, 3);
        else
            unfilter_lanes(band, top, 4);
    }
}
