#include <stdlib.h>

#include "kernels/png/png.h"

/* Returns the neighbour that is nearest to left + above - corner. */
static int paeth(int left, int above, int corner) {
    int to_left = abs(above - corner), to_above = abs(left - corner);
    int to_corner = abs(left + above - 2 * corner);
    int other = to_above <= to_corner ? above : corner;
    return to_left <= to_above && to_left <= to_corner ? left : other;
}

static void unfilter_row(uint8_t *row, const uint8_t *restrict above, fl_png_filter filter,
                         size_t size, size_t pixel_size) {
    const uint8_t *left = row - pixel_size, *corner = above - pixel_size;
    switch (filter) {
    case FL_PNG_NONE: return;
    case FL_PNG_SUB:
        for (size_t i = 0; i < size; i++)
            row[i] = (uint8_t)(row[i] + left[i]);
        return;
    case FL_PNG_UP:
        for (size_t i = 0; i < size; i++)
            row[i] = (uint8_t)(row[i] + above[i]);
        return;
    case FL_PNG_AVERAGE:
        for (size_t i = 0; i < size; i++)
            row[i] = (uint8_t)(row[i] + (left[i] + above[i]) / 2);
        return;
    case FL_PNG_PAETH:
        for (size_t i = 0; i < size; i++)
            row[i] = (uint8_t)(row[i] + paeth(left[i], above[i], corner[i]));
        return;
    }
}

static void unfilter_plain(const fl_png_band *band) {
    for (size_t y = 0; y < band->rows; y++) {
        uint8_t *row = band->first + y * band->stride;
        unfilter_row(row, row - band->stride, band->filters[y], band->size, band->pixel_size);
    }
}

static void add_alpha_plain(uint8_t *restrict out, const uint8_t *restrict in, size_t pixels) {
    for (size_t x = 0; x < pixels; x++) {
        for (size_t channel = 0; channel < 3; channel++)
            out[4 * x + channel] = in[3 * x + channel];
        out[4 * x + 3] = UINT8_MAX;
    }
}

const fl_png_kernels fl_png_kernels_plain = {.unfilter = unfilter_plain,
                                             .add_alpha = add_alpha_plain};
