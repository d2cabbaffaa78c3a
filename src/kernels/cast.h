/* Converts arrays of numbers from one dtype to another, with range checks. Nothing is allocated. */
#pragma once

#include "feedline.h"

/* Returns the bytes in one number of this dtype, or 1 for text and bytes. */
int64_t fl_dtype_size(fl_dtype dtype);

static inline bool fl_dtype_is_number(fl_dtype dtype) { return dtype <= FL_FLOAT64; }

static inline bool fl_dtype_is_float(fl_dtype dtype) {
    return dtype >= FL_FLOAT16 && dtype <= FL_FLOAT64;
}

/* Converts `count` numbers as NumPy does, but stops at the first number that `to` cannot hold. With
 * `keep_fractions`, it also stops at a number that would lose its fraction, or that is neither 0
 * nor 1 if `to` is bool. Returns how many numbers were converted. `in` need not be aligned. */
int64_t fl_cast(void *out, fl_dtype to, const void *in, fl_dtype from, int64_t count,
                bool keep_fractions);

/* Returns one element of an array of any numeric dtype as a double, for use in a message. */
double fl_number_at(const void *numbers, fl_dtype dtype, int64_t index);
