/* Parses the header of NumPy's .npy format, in its versions 1.0, 2.0 and 3.0. The header is a
 * Python dict, written as text. The array's numbers follow it. */
#pragma once

#include "base/bytes.h"
#include "base/error.h"

typedef struct fl_npy_header {
    fl_dtype dtype;
    bool is_big_endian;    /* false if a number is a single byte */
    bool is_fortran_order; /* false if both orders would give the same bytes */
    int ndim;
    int64_t shape[FL_MAX_DIMS];
    int64_t data_offset, data_size; /* in bytes */
} fl_npy_header;

/* Returns true if a file that begins with these bytes claims to be an .npy file. */
bool fl_is_npy(fl_bytes start);
/* `start` is the beginning of a file of `file_size` bytes. It must hold the dict, but need not hold
 * the padding after the dict. An array of anything but booleans, integers or floats is refused, and
 * so is a file that is too short for its array. */
FL_CHECKED fl_status fl_npy_parse(fl_bytes start, int64_t file_size, fl_npy_header *out,
                                  fl_error *error);
