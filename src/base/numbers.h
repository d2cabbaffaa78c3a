/* Small integer helpers, and arithmetic on sizes that saturates instead of overflowing. */
#pragma once

#include <stdint.h>

#define FL_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define FL_KIB INT64_C(1024)
#define FL_MIB (1024 * FL_KIB)
#define FL_GIB (1024 * FL_MIB)

/* The value at which sizes saturate. No allocation this large can succeed, and a few such sizes can
 * be added without overflow. */
#define FL_HUGE_SIZE (INT64_C(1) << 56)

static inline int64_t fl_min(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t fl_max(int64_t a, int64_t b) { return a > b ? a : b; }

static inline int64_t fl_clamp(int64_t value, int64_t low, int64_t high) {
    return fl_max(low, fl_min(value, high));
}

static inline int64_t fl_divide_up(int64_t value, int64_t unit) {
    return value / unit + (value % unit != 0);
}

static inline int64_t fl_round_up(int64_t value, int64_t unit) {
    return fl_divide_up(value, unit) * unit;
}

/* Returns the product of two sizes, or FL_HUGE_SIZE if the product is larger than that. */
static inline int64_t fl_size_product(int64_t a, int64_t b) {
    int64_t product;
    return __builtin_mul_overflow(a, b, &product) ? FL_HUGE_SIZE : fl_min(product, FL_HUGE_SIZE);
}
