/* Converts between float and the 16-bit formats float16 and bfloat16, in plain C. Narrowing rounds
 * to nearest, with ties to even, as the hardware does. */
#pragma once

#include <stdint.h>
#include <string.h>

static inline uint32_t fl_float_bits(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline float fl_float_from_bits(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* Shifts right, rounding to nearest with ties to even. */
static inline uint32_t fl_shift_to_even(uint32_t bits, int shift) {
    return (bits + (1U << (shift - 1)) - 1 + (bits >> shift & 1)) >> shift;
}

static inline uint16_t fl_bfloat16_from_float(float value) {
    return value != value ? 0x7fc0 : (uint16_t)fl_shift_to_even(fl_float_bits(value), 16);
}

static inline float fl_float_from_bfloat16(uint16_t bits) {
    return fl_float_from_bits((uint32_t)bits << 16);
}

static inline uint16_t fl_float16_from_float(float value) {
    uint32_t sign = fl_float_bits(value) >> 16 & 0x8000;
    float magnitude = fl_float_from_bits(fl_float_bits(value) & 0x7fffffff);
    uint32_t half;
    if (value != value)
        half = 0x7e00;
    else if (magnitude >= 65520.0F)
        half = 0x7c00;
    else if (magnitude < 0x1p-14F) /* Adding 0.5 rounds to a multiple of the least subnormal. */
        half = fl_float_bits(magnitude + 0.5F) - fl_float_bits(0.5F);
    else
        half = fl_shift_to_even(fl_float_bits(magnitude) - ((127U - 15) << 23), 13);
    return (uint16_t)(sign | half);
}

static inline float fl_float_from_float16(uint16_t bits) {
    uint32_t sign = (bits & 0x8000U) << 16;
    uint32_t rest = (bits & 0x7fffU) << 13;
    if ((bits & 0x7c00) == 0x7c00)
        return fl_float_from_bits(sign | 0x7f800000 | rest);
    return fl_float_from_bits(sign | fl_float_bits(fl_float_from_bits(rest) * 0x1p112F));
}
