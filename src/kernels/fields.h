/* Loops over delimited text. They know nothing of quotes or rows, so they need not branch on them.
 *
 * Each kernel has a plain C reference, and every other tier gives the same bits. */
#pragma once

#include <stddef.h>

#include "kernels/cell.h"

/* The kernels may read this far before and after the text, and write as many entries too many. */
enum { FL_FIELD_MARGIN = 64, FL_LONGEST_SHORT_NUMBER = 16 };

typedef struct fl_field_kernels {
    /* Lists the places of delimiters, line feeds and carriage returns. Returns how many. */
    size_t (*find_separators)(uint32_t *ends, const uint8_t *text, size_t size, uint8_t delimiter);
    /* Makes a cell of each field that is a short number like 0, -17 or 0.25, and FL_CELL_TEXT of
     * any other: also of 007, 5., .5 and -0. The first field begins the text. */
    void (*parse_decimals)(fl_cell *cells, const uint8_t *text, const uint32_t *ends, size_t count,
                           uint8_t point);
} fl_field_kernels;

/* Plain C, overwritten by each of `tiers`. */
fl_field_kernels fl_field_kernels_for(unsigned tiers);

extern const fl_field_kernels fl_field_kernels_plain;
void fl_field_kernels_add_avx2(fl_field_kernels *kernels);
