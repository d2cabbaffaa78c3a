/* Reads the rows of one region of an ordinary PNG.
 *
 * The whole file is inflated, because libdeflate's output is undefined unless it reaches the end of
 * the stream. That also verifies the stream's checksum, so that damage is found whichever region is
 * read. The filters are then undone only as far down and across as the region needs, a band of rows
 * at a time. */
#pragma once

#include "image/png/file.h"
#include "kernels/png/png.h"

typedef struct fl_png_rows {
    const fl_png_kernels *kernels;
    /* The remaining fields are private to rows.c. */
    fl_region region;
    int depth;
    fl_buffer *buffer; /* Holds the band, `unpacked` and `filtered`. */
    uint8_t *unpacked; /* A row of samples that had under 8 bits, with a byte for each. */
    uint8_t *filtered; /* The inflated file. Each row begins with the byte that names its filter. */
    size_t filtered_stride;
    fl_png_band band;
    int64_t band_top, next_row;
} fl_png_rows;

/* Returns false if the compressed data has any flaw, or if memory is short. Call
 * fl_png_rows_close() in either case. */
bool fl_png_rows_open(fl_png_rows *self, const fl_png_file *file, fl_region region,
                      fl_budget *budget);
/* Returns the samples of the region's next row, which are valid until the next call. A sample has
 * one byte, or two in big-endian order. */
const uint8_t *fl_png_next_row(fl_png_rows *self);
void fl_png_rows_close(fl_png_rows *self);
