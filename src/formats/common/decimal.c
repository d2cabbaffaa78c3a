#include "formats/common/decimal.h"

#include <math.h>

long double fl_decimal_digits(fl_bytes bytes, bool big_endian) {
    long double number = 0;
    for (size_t i = 0; i < bytes.size; i++) {
        uint8_t byte = bytes.data[big_endian ? i : bytes.size - 1 - i];
        number = number * 256 + (i == 0 ? (int8_t)byte : byte);
    }
    return number;
}

fl_status fl_decimal_convert(long double digits, int scale, void *out, fl_error *error) {
    long double unit = 1;
    for (int i = 0; i < scale; i++)
        unit *= 10;
    /* If the digits and the unit are both exact as doubles, divide as doubles, so that the quotient
     * is rounded only once. */
    if (scale > 0)
        *(double *)out = fabsl(digits) <= 0x1p53L && scale <= 22 ? (double)digits / (double)unit
                                                                 : (double)(digits / unit);
    else if (digits >= -0x1p63L && digits < 0x1p63L)
        *(int64_t *)out = (int64_t)digits;
    else
        return FL_FAIL(error, FL_ERROR_DATA, "int64 cannot hold the decimal %.0Lf", digits);
    return FL_OK;
}
