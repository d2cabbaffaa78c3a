/* A cell is one value of a parsed text table. It takes 32 bits: a tag in the lowest four, and a
 * payload above the tag.
 *
 * Most numbers in text have few digits. For such a "short number", the payload is the digits as a
 * signed integer, and the tag is the number of decimals. That takes half the space of a double and
 * loses nothing. The digits and the power of ten are both exact as doubles, so their quotient is
 * correctly rounded.
 *
 * A text of up to three bytes, such as a label or a code, also lies in its cell. Other text and
 * "long numbers" (int64 and float64) are stored in their row's heap, and the payload is the value's
 * offset in that heap. */
#pragma once

#include <math.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef uint32_t fl_cell;

enum {
    FL_CELL_MOST_DECIMALS = 10, /* A tag from 0 to this is a short number's count of decimals. */
    FL_CELL_SHORT_TEXT,         /* The payload is a 4-bit length, followed by the bytes. */
    FL_CELL_INT64,
    FL_CELL_FLOAT64,
    FL_CELL_TEXT, /* The heap holds a uint32_t length, followed by the bytes. */
    FL_CELL_NULL,

    FL_CELL_LONGEST_TEXT = 3,
    FL_CELL_TAG_BITS = 4,
    FL_CELL_TAG_MASK = 15,
    FL_CELL_DIGITS_BOUND = 1 << 27, /* The magnitude of a short number's digits is below this. */
};

/* The divisor for a cell's digits, indexed by tag. Each power of ten is exact, even as a float.
 * Dividing by NaN turns a null into NaN without a branch. */
static const float fl_cell_divisors[] = {1e0F, 1e1F, 1e2F,  1e3F, 1e4F, 1e5F, 1e6F, 1e7F,
                                         1e8F, 1e9F, 1e10F, NAN,  NAN,  NAN,  NAN,  NAN};

static inline fl_cell fl_cell_make(unsigned tag, int32_t payload) {
    return (uint32_t)payload << FL_CELL_TAG_BITS | tag;
}

static inline unsigned fl_cell_tag(fl_cell cell) { return cell & FL_CELL_TAG_MASK; }
static inline int32_t fl_cell_digits(fl_cell cell) { return (int32_t)cell >> FL_CELL_TAG_BITS; }
static inline uint32_t fl_cell_offset(fl_cell cell) { return cell >> FL_CELL_TAG_BITS; }

/* Returns the value of a short number, and NaN for any other cell. */
static inline double fl_cell_decimal(fl_cell cell) {
    return fl_cell_digits(cell) / (double)fl_cell_divisors[fl_cell_tag(cell)];
}

/* Returns true if the cell's value lies in its row's heap. Otherwise equal cells have equal values.
 */
static inline bool fl_cell_is_in_heap(fl_cell cell) {
    return fl_cell_tag(cell) >= FL_CELL_INT64 && fl_cell_tag(cell) <= FL_CELL_TEXT;
}

static inline bool fl_cell_is_long_number(fl_cell cell) {
    return fl_cell_tag(cell) == FL_CELL_INT64 || fl_cell_tag(cell) == FL_CELL_FLOAT64;
}

/* `size` must be at most FL_CELL_LONGEST_TEXT. */
static inline fl_cell fl_cell_of_text(const uint8_t *text, size_t size) {
    fl_cell cell = fl_cell_make(FL_CELL_SHORT_TEXT, (int32_t)size);
    for (size_t i = 0; i < size; i++)
        cell |= (fl_cell)text[i] << 8 * (i + 1);
    return cell;
}

/* A column of labels repeats a few cells, so a small array can remember something about each. This
 * gives a cell's place in such an array. */
enum { FL_REMEMBERED_CELLS = 64 };

static inline size_t fl_cell_place(fl_cell cell) {
    return cell * UINT32_C(0x9e3779b1) / (UINT32_MAX / FL_REMEMBERED_CELLS + 1);
}
