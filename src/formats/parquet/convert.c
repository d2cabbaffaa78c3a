/* Converts Parquet's few physical types to the logical types that they stand for. */
#include <string.h>

#include "formats/common/decimal.h"
#include "formats/parquet/encoding.h"

static long double digits_at(const fl_parquet_leaf *leaf, const void *physical, int64_t index) {
    if (leaf->physical == FL_PHYSICAL_INT32)
        return ((const int32_t *)physical)[index];
    if (leaf->physical == FL_PHYSICAL_INT64)
        return (long double)((const int64_t *)physical)[index];
    return fl_decimal_digits(((const fl_bytes *)physical)[index], true);
}

static fl_status convert_decimals(const fl_parquet_leaf *leaf, const void *physical, void *out,
                                  int64_t count, fl_error *error) {
    for (int64_t i = 0; i < count; i++)
        FL_TRY(fl_decimal_convert(digits_at(leaf, physical, i), leaf->scale, (int64_t *)out + i,
                                  error));
    return FL_OK;
}

/* Converts INT96 timestamps, which are nanoseconds and a Julian day, to microseconds since 1970.
 * The arithmetic wraps on overflow, as Spark's does. */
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
