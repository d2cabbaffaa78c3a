/* From the few types that Parquet stores to those that they stand for. */
#include <math.h>
#include <string.h>

#include "formats/parquet_encoding.h"

/* The integer under a decimal, which has 64 exact bits here on any machine. */
static long double unscaled_at(const fl_parquet_leaf *leaf, const void *physical, int64_t index) {
    if (leaf->physical == FL_PHYSICAL_INT32)
        return ((const int32_t *)physical)[index];
    if (leaf->physical == FL_PHYSICAL_INT64)
        return (long double)((const int64_t *)physical)[index];
    fl_bytes big_endian = ((const fl_bytes *)physical)[index];
    long double number = big_endian.size > 0 && big_endian.data[0] >= 128 ? -1 : 0;
    for (size_t i = 0; i < big_endian.size; i++)
        number = number * 256 + big_endian.data[i];
    return number;
}

static fl_status convert_decimals(const fl_parquet_leaf *leaf, const void *physical, void *out,
                                  int64_t count, fl_error *error) {
    long double unit = 1;
    for (int i = 0; i < leaf->scale; i++)
        unit *= 10;
    for (int64_t i = 0; i < count; i++) {
        long double number = unscaled_at(leaf, physical, i);
        /* Where both are exact as doubles, their quotient is rounded once. */
        if (leaf->scale > 0)
            ((double *)out)[i] = fabsl(number) <= 0x1p53L && leaf->scale <= 22
                                     ? (double)number / (double)unit
                                     : (double)(number / unit);
        else if (number >= -0x1p63L && number < 0x1p63L)
            ((int64_t *)out)[i] = (int64_t)number;
        else
            return FL_BAD_PARQUET(error, "int64 cannot hold the decimal %.0Lf", number);
    }
    return FL_OK;
}

/* Nanoseconds of a Julian day, to microseconds since 1970. Spark's sums wrap round, so these do. */
static void convert_timestamps(const uint8_t *physical, int64_t *out, int64_t count) {
    enum { JULIAN_DAY_OF_1970 = 2440588 };
    for (int64_t i = 0; i < count; i++, physical += 12) {
        int64_t nanoseconds,
            days = (int64_t)(int32_t)fl_load_le32(physical + 8) - JULIAN_DAY_OF_1970;
        memcpy(&nanoseconds, physical, sizeof nanoseconds);
        out[i] = (int64_t)((uint64_t)days * UINT64_C(86400000000) + (uint64_t)(nanoseconds / 1000));
    }
}

fl_status fl_convert_values(const fl_parquet_leaf *leaf, const void *physical, void *out,
                            int64_t count, fl_error *error) {
    size_t size = fl_parquet_value_size(leaf);
    if (leaf->scale >= 0)
        return convert_decimals(leaf, physical, out, count, error);
    if (leaf->physical == FL_PHYSICAL_INT96) {
        convert_timestamps(physical, out, count);
    } else if (leaf->dtype == FL_FLOAT16) {
        for (int64_t i = 0; i < count; i++) {
            fl_bytes half = ((const fl_bytes *)physical)[i];
            if (half.size != size)
                return FL_BAD_PARQUET(error, "a float16 has %zu bytes", half.size);
            memcpy((uint16_t *)out + i, half.data, size);
        }
    } else if (leaf->physical == FL_PHYSICAL_INT32 && size == 1) {
        for (int64_t i = 0; i < count; i++)
            ((uint8_t *)out)[i] = (uint8_t)((const uint32_t *)physical)[i];
    } else if (leaf->physical == FL_PHYSICAL_INT32 && size == 2) {
        for (int64_t i = 0; i < count; i++)
            ((uint16_t *)out)[i] = (uint16_t)((const uint32_t *)physical)[i];
    } else {
        memcpy(out, physical, (size_t)count * size);
    }
    return FL_OK;
}
