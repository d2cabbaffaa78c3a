/* The chunks of an ordinary PNG, which is one that Feedline decodes without libpng.
 *
 * An ordinary PNG is not interlaced, has at most four bytes in a pixel, and marks no colour as
 * transparent except through its palette. Its chunks are in the standard order, and those that
 * affect its pixels have the right checksums. */
#pragma once

#include "image/png/chunks.h"

typedef struct fl_png_file {
    int64_t width, height;
    int depth, channels; /* The bits in a sample, and the samples in a pixel. */
    bool has_palette;
    fl_bytes colours, alphas; /* The palette's RGB entries, and the alpha of its first entries. */
    fl_bytes pixel_chunks;    /* The run of IDAT chunks, with their headers and checksums. */
    size_t stream_size;       /* The bytes of data in those chunks. */
} fl_png_file;

/* Returns false unless the image is an ordinary PNG. `out` borrows the image's bytes. */
bool fl_png_file_read(const fl_image *image, fl_png_file *out);
