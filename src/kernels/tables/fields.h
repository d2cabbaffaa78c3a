/* The kernels that split delimited text, such as CSV, into fields and parse the fields into cells.
 * They ignore quoting, which the caller must handle, and so they hardly branch.
 *
 * Each kernel has a plain C reference, and every other tier (see kernels.h) gives the same bits. */
#pragma once

#include <stddef.h>

#include "kernels/tables/cell.h"

/* The kernels may read FL_FIELD_MARGIN bytes before and after the text, and may write that many
 * entries past the end of an output array. */
enum { FL_FIELD_MARGIN = 128, FL_LONGEST_SHORT_NUMBER = 16, FL_ANY_CELL = 1 << FL_CELL_TAG_BITS };

typedef struct fl_separators {
    uint32_t *ends; /* The offset of every delimiter, line feed and carriage return. */
    /* The indexes into `ends` of the line feeds and carriage returns, followed by `count`. */
    uint32_t *breaks;
    size_t count; /* The number of entries in `ends`. */
} fl_separators;

typedef struct fl_field_kernels {
    /* Fills `found`, whose arrays the caller allocates. */
    void (*find_separators)(fl_separators *found, const uint8_t *text, size_t size,
                            uint8_t delimiter);
    /* Parses `count` fields, of which the first starts at `text` and field i ends at ends[i]. A
     * short number such as 0, -17 or 0.25 becomes its cell. Any other field becomes FL_CELL_TEXT,
     * including 007, 5., .5 and -0. `point` is the decimal separator. */
    void (*parse_decimals)(fl_cell *cells, const uint8_t *text, const uint32_t *ends, size_t count,
                           uint8_t point);
    /* Copies up to 64 cells to `out`. Cell i is accepted if its tag is below limits[i], and seen[i]
     * is then ORed with the cell and with FL_ANY_CELL. Returns a mask of the cells that were not
     * accepted. */
    uint64_t (*take_cells)(fl_cell *out, uint32_t *seen, const fl_cell *cells,
                           const uint32_t *limits, size_t count);
    /* Converts the cell in `column` of each row to a double. A cell that is not a short number
     * becomes NaN. Returns true if any cell is a long number, which the caller must then fetch. */
    bool (*expand_decimals)(double *out, const fl_cell *const *rows, size_t column, size_t count);
} fl_field_kernels;

/* Returns the plain C kernels, overwritten by those of each tier in the mask `tiers`. */
fl_field_kernels fl_field_kernels_for(unsigned tiers);

extern const fl_field_kernels fl_field_kernels_plain;
void fl_field_kernels_add_avx2(fl_field_kernels *kernels);
/* The AVX2 tier must have been added first. */
void fl_field_kernels_add_avx512(fl_field_kernels *kernels);

/* ---- Shared by the vector tiers */

/* Appends the line breaks of 64 bytes to `breaks`, and returns the list's new end. `all` has a bit
 * for each separator, `lines` has one for each break, and `count` separators came before. */
static inline uint32_t *fl_list_breaks(uint32_t *breaks, uint32_t count, uint64_t all,
                                       uint64_t lines) {
    /* The first entry is written even if there is no break, which saves a branch. */
    *breaks = count + (uint32_t)__builtin_popcountll(all & (lines - 1) & ~lines);
    breaks += lines != 0;
    for (uint64_t later = lines & (lines - 1); later; later &= later - 1)
        *breaks++ = count + (uint32_t)__builtin_popcountll(all & (later - 1) & ~later);
    return breaks;
}

/* Does what `parse_decimals` does, for field first + n wherever bit n of `chosen` is set. */
void fl_parse_chosen_decimals_avx2(fl_cell *cells, const uint8_t *text, const uint32_t *ends,
                                   size_t first, uint64_t chosen, uint8_t point);
