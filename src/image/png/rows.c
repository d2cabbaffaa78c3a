#include "image/png/rows.h"

#include <libdeflate.h>

/* Longer rows are left to libpng. A band always has room for FL_PNG_BAND_ROWS rows, which could be
 * far more memory than the whole image takes. */
#define LONGEST_ROW FL_MIB
/* An upper bound on what libdeflate allocates. */
#define INFLATER_MEMORY (40 * FL_KIB)

/* ---- Inflating */

static bool inflate_stream(fl_bytes stream, uint8_t *out, size_t size, fl_budget *budget) {
    if (fl_budget_charge(budget, INFLATER_MEMORY, NULL) != FL_OK)
        return false;
    struct libdeflate_decompressor *inflater = libdeflate_alloc_decompressor();
    bool is_done = inflater && libdeflate_zlib_decompress(inflater, stream.data, stream.size, out,
                                                          size, NULL) == LIBDEFLATE_SUCCESS;
    libdeflate_free_decompressor(inflater);
    fl_budget_refund(budget, INFLATER_MEMORY);
    return is_done;
}

/* libdeflate needs the stream in one piece, so the data of several chunks is joined first. */
static bool inflate_chunks(const fl_png_file *file, uint8_t *out, size_t size, fl_budget *budget) {
    fl_bytes rest = file->pixel_chunks;
    fl_png_chunk chunk;
    if (fl_png_next_chunk(&rest, &chunk) && rest.size == 0)
        return inflate_stream(chunk.data, out, size, budget);
    fl_buffer *joined;
    if (fl_buffer_create(budget, (int64_t)file->stream_size, &joined, NULL) != FL_OK)
        return false;
    rest = file->pixel_chunks;
    for (uint8_t *end = joined->data; fl_png_next_chunk(&rest, &chunk); end += chunk.data.size)
        memcpy(end, chunk.data.data, chunk.data.size);
    bool is_done = inflate_stream((fl_bytes){joined->data, joined->size}, out, size, budget);
    fl_buffer_release(joined);
    return is_done;
}

/* ---- Unfiltering */

static const uint8_t *filtered_row(const fl_png_rows *self, int64_t y) {
    return self->filtered + (size_t)y * self->filtered_stride;
}

static bool has_standard_filters(const fl_png_rows *self, int64_t height) {
    for (int64_t y = 0; y < height; y++)
        if (*filtered_row(self, y) > FL_PNG_PAETH)
            return false;
    return true;
}

/* Returns the nearest row, at or above the region's top, that does not depend on the row above. */
static int64_t find_first_row(const fl_png_rows *self) {
    int64_t y = self->region.y;
    while (y > 0 && *filtered_row(self, y) >= FL_PNG_UP)
        y--;
    return y;
}

static void unfilter_next_band(fl_png_rows *self) {
    fl_png_band *band = &self->band;
    uint8_t *above = band->first - band->stride;
    if (band->rows > 0)
        memcpy(above, above + band->rows * band->stride, band->size);
    self->band_top += (int64_t)band->rows;
    int64_t remaining = self->region.y + self->region.height - self->band_top;
    band->rows = (size_t)fl_min(remaining, FL_PNG_BAND_ROWS);
    for (size_t y = 0; y < band->rows; y++) {
        const uint8_t *row = filtered_row(self, self->band_top + (int64_t)y);
        band->filters[y] = row[0];
        memcpy(band->first + y * band->stride, row + 1, band->size);
    }
    self->kernels->unfilter(band);
}

/* The leftmost sample is in a byte's highest bits. */
static void unpack(uint8_t *restrict out, const uint8_t *row, fl_region region, int depth) {
    size_t bit = (size_t)(region.x * depth);
    for (int64_t x = 0; x < region.width; x++, bit += (size_t)depth)
        out[x] = (uint8_t)((uint8_t)(row[bit / 8] << bit % 8) >> (8 - depth));
}

const uint8_t *fl_png_next_row(fl_png_rows *self) {
    const fl_png_band *band = &self->band;
    while (self->next_row >= self->band_top + (int64_t)band->rows)
        unfilter_next_band(self);
    const uint8_t *row = band->first + (size_t)(self->next_row++ - self->band_top) * band->stride;
    if (self->depth >= 8)
        return row + (size_t)self->region.x * band->pixel_size;
    unpack(self->unpacked, row, self->region, self->depth);
    return self->unpacked;
}

/* ---- Opening */

static int64_t bytes_of_pixels(const fl_png_file *file, int64_t pixels) {
    return fl_divide_up(pixels * file->channels * file->depth, 8);
}

static fl_png_band describe_band(const fl_png_file *file, fl_region region) {
    int64_t size = bytes_of_pixels(file, region.x + region.width);
    /* An odd number of cache lines keeps the rows from competing for the same sets of the cache. */
    int64_t lines = fl_divide_up(FL_PNG_MARGIN + size + FL_PNG_MARGIN, FL_CACHE_LINE) | 1;
    return (fl_png_band){.stride = (size_t)lines * FL_CACHE_LINE,
                         .size = (size_t)size,
                         .pixel_size = (size_t)bytes_of_pixels(file, 1)};
}

bool fl_png_rows_open(fl_png_rows *self, const fl_png_file *file, fl_region region,
                      fl_budget *budget) {
    *self = (fl_png_rows){.kernels = fl_png_kernels_for(fl_best_tiers()),
                          .region = region,
                          .depth = file->depth,
                          .filtered_stride = 1 + (size_t)bytes_of_pixels(file, file->width),
                          .band = describe_band(file, region),
                          .next_row = region.y};
    int64_t band_size = (1 + FL_PNG_BAND_ROWS) * (int64_t)self->band.stride;
    int64_t inflated_size = file->height * (int64_t)self->filtered_stride;
    if (self->filtered_stride > LONGEST_ROW ||
        fl_buffer_create(budget, band_size + region.width + inflated_size, &self->buffer, NULL) !=
            FL_OK)
        return false;
    self->band.first = self->buffer->data + self->band.stride + FL_PNG_MARGIN;
    self->unpacked = self->buffer->data + band_size;
    self->filtered = self->unpacked + region.width;
    if (!inflate_chunks(file, self->filtered, (size_t)inflated_size, budget) ||
        !has_standard_filters(self, file->height))
        return false;
    memset(self->buffer->data, 0, (size_t)band_size);
    self->band_top = find_first_row(self);
    return true;
}

void fl_png_rows_close(fl_png_rows *self) { fl_buffer_release(self->buffer); }
