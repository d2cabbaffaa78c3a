/* The kernels that undo a PNG's filters, and that widen its pixels to RGBA.
 *
 * A filter predicts each byte from the same channel of three neighbours: the pixel to the left, the
 * pixel above, and the pixel in the corner between those two. A row cannot be vectorised, because
 * each pixel waits for the one before it. The pixels on a diagonal are independent, though. So the
 * vector tiers take a band of rows at once, with each row one pixel behind the row above it.
 *
 * Each kernel has a plain C reference, and every other tier (see kernels.h) gives the same bits. */
#pragma once

#include <stddef.h>
#include <stdint.h>

typedef enum fl_png_filter {
    FL_PNG_NONE,
    FL_PNG_SUB,
    FL_PNG_UP,
    FL_PNG_AVERAGE,
    FL_PNG_PAETH,
} fl_png_filter;

enum {
    FL_PNG_BAND_ROWS = 32,
    FL_PNG_LARGEST_PIXEL = 4,
    /* The bytes on each side of a row that a diagonal may stick out into. */
    FL_PNG_MARGIN = FL_PNG_BAND_ROWS * FL_PNG_LARGEST_PIXEL + 32,
};

/* Rows that are unfiltered together. The memory must hold FL_PNG_BAND_ROWS rows, however many are
 * in use, and before them the finished row above the band. Each of those rows has two margins of
 * its own. The left margin must hold zeros, and keeps them. The right margin is overwritten. */
typedef struct fl_png_band {
    uint8_t *first; /* The first byte of the first row. */
    size_t stride;
    size_t rows, size; /* The rows in use, and the bytes in each. */
    size_t pixel_size; /* The distance to the left neighbour, up to FL_PNG_LARGEST_PIXEL. */
    uint8_t filters[FL_PNG_BAND_ROWS];
} fl_png_band;

typedef struct fl_png_kernels {
    /* Undoes each row's filter in place. The rows that are not in use may be overwritten. */
    void (*unfilter)(const fl_png_band *band);
    /* Turns RGB pixels into opaque RGBA pixels. */
    void (*add_alpha)(uint8_t *out, const uint8_t *in, size_t pixels);
} fl_png_kernels;

/* Returns the kernels of the best tier in the mask `tiers`, or the plain C kernels. */
const fl_png_kernels *fl_png_kernels_for(unsigned tiers);

extern const fl_png_kernels fl_png_kernels_plain, fl_png_kernels_avx2, fl_png_kernels_neon;
