#pragma once

#include "feedline.h"

/* The bytes in one number; 1 for text and bytes. */
int64_t fl_dtype_size(fl_dtype dtype);

static inline bool fl_dtype_is_number(fl_dtype dtype) { return dtype <= FL_FLOAT64; }

static inline bool fl_dtype_is_float(fl_dtype dtype) {
    return dtype >= FL_FLOAT16 && dtype <= FL_FLOAT64;
}

/* Converts numbers as NumPy does, except that it stops at one that the new type cannot hold, or,
 * with `keep_fractions`, could hold only without its fraction. Returns how many it converted. */
int64_t fl_cast(void *out, fl_dtype to, const void *in, fl_dtype from, int64_t count,
                bool keep_fractions);

/* One number of any type, for a message. */
double fl_number_at(const void *numbers, fl_dtype dtype, int64_t index);
