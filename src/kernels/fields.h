/* Loops over delimited text and its cells. They know nothing of quotes, and so hardly branch.
 *
 * Each kernel has a plain C reference, and every other tier gives the same bits. */
#pragma once

#include <stddef.h>

#include "kernels/cell.h"

/* The kernels may read this far before and after the text, and write as many entries too many. */
enum { FL_FIELD_MARGIN = 64, FL_LONGEST_SHORT_NUMBER = 16, FL_ANY_CELL = 1 << FL_CELL_TAG_BITS };

typedef struct fl_separators {
    uint32_t *ends;   /* the places of delimiters, line feeds and carriage returns */
    uint32_t *breaks; /* which of those are not delimiters; and then `count` */
    size_t count;
} fl_separators;

typedef struct fl_field_kernels {
    void (*find_separators)(fl_separators *found, const uint8_t *text, size_t size,
                            uint8_t delimiter);
    /* Makes a cell of each field that is a short number like 0, -17 or 0.25, and FL_CELL_TEXT of
     * any other: also of 007, 5., .5 and -0. The first field begins the text. */
    void (*parse_decimals)(fl_cell *cells, const uint8_t *text, const uint32_t *ends, size_t count,
                           uint8_t point);
    /* Copies up to 64 cells. Returns a bit for each whose tag is not below its limit, and adds the
     * bits of each other one, and FL_ANY_CELL, to its `seen`. */
    uint64_t (*take_cells)(fl_cell *out, uint32_t *seen, const fl_cell *cells,
                           const uint32_t *limits, size_t count);
    /* The values of one cell of each row. Returns whether any is a long number, which it makes NaN.
     */
    bool (*expand_decimals)(double *out, const fl_cell *const *rows, size_t column, size_t count);
} fl_field_kernels;

/* Plain C, overwritten by each of `tiers`. */
fl_field_kernels fl_field_kernels_for(unsigned tiers);

extern const fl_field_kernels fl_field_kernels_plain;
void fl_field_kernels_add_avx2(fl_field_kernels *kernels);
