/* Numbers are converted a chunk at a time by way of int64 or double. The thirteen dtypes then need
 * thirteen loops to widen and thirteen to narrow, rather than a loop for every pair. */
#include "kernels/cast.h"

#include <math.h>

#include "base/numbers.h"
#include "kernels/half.h"

enum { CHUNK = 256 };

typedef struct chunk {
    int64_t count;
    bool is_real;     /* True if the values are in `reals`, and false if they are in `integers`. */
    bool is_unsigned; /* True if `integers` holds the bits of uint64 values. */
    int64_t integers[CHUNK];
    double reals[CHUNK];
} chunk;

int64_t fl_dtype_size(fl_dtype dtype) {
    static const uint8_t sizes[] = {1, 1, 1, 2, 2, 4, 4, 8, 8, 2, 2, 4, 8, 1, 1, 1, 1};
    return sizes[dtype];
}

/* Values are read with memcpy, because the caller's numbers may have any alignment. */
#define WIDEN(type, target, expression)                                                            \
    for (int64_t i = 0; i < values->count; i++) {                                                  \
        type value;                                                                                \
        memcpy(&value, in + i * (int64_t)sizeof value, sizeof value);                              \
        values->target[i] = (expression);                                                          \
    }

static void widen(chunk *values, const uint8_t *in, fl_dtype from) {
    values->is_real = fl_dtype_is_float(from);
    values->is_unsigned = from == FL_UINT64;
    switch (from) {
    case FL_BOOL: WIDEN(uint8_t, integers, value != 0) break;
    case FL_UINT8: WIDEN(uint8_t, integers, value) break;
    case FL_INT8: WIDEN(int8_t, integers, (int64_t)value) break;
    case FL_UINT16: WIDEN(uint16_t, integers, value) break;
    case FL_INT16: WIDEN(int16_t, integers, value) break;
    case FL_UINT32: WIDEN(uint32_t, integers, value) break;
    case FL_INT32: WIDEN(int32_t, integers, value) break;
    case FL_FLOAT16: WIDEN(uint16_t, reals, fl_float_from_float16(value)) break;
    case FL_BFLOAT16: WIDEN(uint16_t, reals, fl_float_from_bfloat16(value)) break;
    case FL_FLOAT32: WIDEN(float, reals, value) break;
    case FL_FLOAT64: WIDEN(double, reals, value) break;
    default: WIDEN(int64_t, integers, value) break;
    }
}

static void make_real(chunk *values) {
    for (int64_t i = 0; i < values->count && !values->is_real; i++)
        values->reals[i] = values->is_unsigned ? (double)(uint64_t)values->integers[i]
                                               : (double)values->integers[i];
}

/* Cuts the chunk short at the first finite value that would become infinite. */
static void fit_to_float(chunk *values, fl_dtype to) {
    static const double too_large[] = {65520.0, 0x1.ffp127, 0x1.ffffffp127, INFINITY};
    for (int64_t i = 0; i < values->count; i++)
        if (fabs(values->reals[i]) >= too_large[to - FL_FLOAT16] && isfinite(values->reals[i]))
            values->count = i;
}

/* Leaves the values in `integers`, and cuts the chunk short at the first that does not fit. */
static void fit_to_integer(chunk *values, fl_dtype to, bool keep_fractions) {
    bool is_signed = to == FL_INT8 || to == FL_INT16 || to == FL_INT32 || to == FL_INT64;
    int bits = (int)fl_dtype_size(to) * 8 - is_signed;
    uint64_t highest = UINT64_MAX >> (64 - bits);
    double bound = ldexp(1, bits);
    for (int64_t i = 0; i < values->count; i++) {
        bool fits;
        if (values->is_real) {
            double whole = trunc(values->reals[i]);
            fits = whole < bound && whole >= (is_signed ? -bound : 0) &&
                   (!keep_fractions || whole == values->reals[i]);
            if (fits)
                values->integers[i] = whole < 0 ? (int64_t)whole : (int64_t)(uint64_t)whole;
        } else if (values->integers[i] < 0 && !values->is_unsigned) {
            fits = is_signed && (uint64_t)~values->integers[i] <= highest;
        } else {
            fits = (uint64_t)values->integers[i] <= highest;
        }
        if (!fits)
            values->count = i;
    }
}

static void fit_to_bool(chunk *values, bool keep_fractions) {
    for (int64_t i = 0; i < values->count && keep_fractions; i++)
        if (values->reals[i] != 0 && values->reals[i] != 1)
            values->count = i;
}

#define NARROW(type, expression)                                                                   \
    for (int64_t i = 0; i < values->count; i++)                                                    \
        ((type *)out)[i] = (type)(expression);

static void narrow(void *out, fl_dtype to, const chunk *values) {
    const double *reals = values->reals;
    switch (to) {
    case FL_BOOL: NARROW(uint8_t, reals[i] != 0) break;
    case FL_UINT8:
    case FL_INT8: NARROW(uint8_t, values->integers[i]) break;
    case FL_UINT16:
    case FL_INT16: NARROW(uint16_t, values->integers[i]) break;
    case FL_UINT32:
    case FL_INT32: NARROW(uint32_t, values->integers[i]) break;
    case FL_FLOAT16: NARROW(uint16_t, fl_float16_from_float((float)reals[i])) break;
    case FL_BFLOAT16: NARROW(uint16_t, fl_bfloat16_from_float((float)reals[i])) break;
    case FL_FLOAT32: NARROW(float, reals[i]) break;
    case FL_FLOAT64: NARROW(double, reals[i]) break;
    default: NARROW(int64_t, values->integers[i]) break;
    }
}

/* The fast path from float64 to float32, which is the commonest cast in tables. Returns false if a
 * result is infinite, since that may be an overflow. */
static bool float64_to_float32(float *out, const uint8_t *in, int64_t count) {
    int infinite = 0;
    for (int64_t i = 0; i < count; i++) {
        double value;
        memcpy(&value, in + i * (int64_t)sizeof value, sizeof value);
        out[i] = (float)value;
        infinite |= fabsf(out[i]) == INFINITY;
    }
    return !infinite;
}

#define TO_FLOAT32(type, expression)                                                               \
    for (int64_t i = 0; i < count; i++) {                                                          \
        type value;                                                                                \
        memcpy(&value, in + i * (int64_t)sizeof value, sizeof value);                              \
        out[i] = (float)(expression);                                                              \
    }                                                                                              \
    return true

/* The fast path from a small dtype to float32, which is the commonest cast in large rows. Returns
 * false for a dtype that it does not handle. */
static bool widen_to_float32(float *out, const uint8_t *in, fl_dtype from, int64_t count) {
    switch (from) {
    case FL_UINT8: TO_FLOAT32(uint8_t, value);
    case FL_UINT16: TO_FLOAT32(uint16_t, value);
    case FL_INT16: TO_FLOAT32(int16_t, value);
    case FL_FLOAT16: TO_FLOAT32(uint16_t, fl_float_from_float16(value));
    case FL_BFLOAT16: TO_FLOAT32(uint16_t, fl_float_from_bfloat16(value));
    default: return false;
    }
}

int64_t fl_cast(void *out, fl_dtype to, const void *in, fl_dtype from, int64_t count,
                bool keep_fractions) {
    if (to == from) {
        if (count > 0)
            memcpy(out, in, (size_t)(count * fl_dtype_size(to)));
        return count;
    }
    if (to == FL_FLOAT32 && (from == FL_FLOAT64 ? float64_to_float32(out, in, count)
                                                : widen_to_float32(out, in, from, count)))
        return count;
    for (int64_t done = 0; done < count; done += CHUNK) {
        chunk values;
        values.count = fl_min(CHUNK, count - done);
        widen(&values, (const uint8_t *)in + done * fl_dtype_size(from), from);
        if (to == FL_BOOL) {
            make_real(&values);
            fit_to_bool(&values, keep_fractions);
        } else if (fl_dtype_is_float(to)) {
            make_real(&values);
            fit_to_float(&values, to);
        } else {
            fit_to_integer(&values, to, keep_fractions);
        }
        narrow((uint8_t *)out + done * fl_dtype_size(to), to, &values);
        if (values.count < fl_min(CHUNK, count - done))
            return done + values.count;
    }
    return count;
}

double fl_number_at(const void *numbers, fl_dtype dtype, int64_t index) {
    double value = 0;
    fl_cast(&value, FL_FLOAT64, (const uint8_t *)numbers + index * fl_dtype_size(dtype), dtype, 1,
            false);
    return value;
}
