/* Converts the decimal type of Parquet and Arrow. A decimal is stored as an integer, and its value
 * is that integer divided by 10 to the power of its scale. */
#pragma once

#include "base/bytes.h"
#include "base/error.h"

/* Reads a decimal's integer, which is two's complement and of any length. The result is a long
 * double, which holds at least 64 bits exactly on every supported machine. */
long double fl_decimal_digits(fl_bytes bytes, bool big_endian);
/* Writes a decimal's value to `out`, as a double or, if `scale` is 0, as an int64_t. Fails if the
 * int64_t cannot hold the value. */
FL_CHECKED fl_status fl_decimal_convert(long double digits, int scale, void *out, fl_error *error);
