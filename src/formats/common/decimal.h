/* Fixed-point numbers, as Parquet and Arrow store them. */
#pragma once

#include "base/bytes.h"
#include "base/error.h"

/* The two's complement integer under one, which has 64 exact bits here on any machine. */
long double fl_decimal_digits(fl_bytes bytes, bool big_endian);
/* To a float64 or, if `scale` is 0, to an int64. */
FL_CHECKED fl_status fl_decimal_convert(long double digits, int scale, void *out, fl_error *error);
