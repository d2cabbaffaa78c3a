/* Copies items between arrays in which they lie different distances apart. */
#pragma once

#include <stdint.h>
#include <string.h>

static inline void fl_copy_each(uint8_t *out, size_t out_step, const uint8_t *in, size_t in_step,
                                size_t count, size_t size) {
    for (size_t i = 0; i < count; i++)
        memcpy(out + i * out_step, in + i * in_step, size);
}

/* Copies `count` items of `size` bytes. A step is the bytes from one item to the next. */
static inline void fl_copy_strided(uint8_t *out, size_t out_step, const uint8_t *in, size_t in_step,
                                   size_t count, size_t size) {
    /* The constant sizes let the compiler move an item with one instruction. */
    if (in_step == size && out_step == size)
        memcpy(out, in, count * size);
    else if (size == 1)
        fl_copy_each(out, out_step, in, in_step, count, 1);
    else if (size == 2)
        fl_copy_each(out, out_step, in, in_step, count, 2);
    else if (size == 4)
        fl_copy_each(out, out_step, in, in_step, count, 4);
    else
        fl_copy_each(out, out_step, in, in_step, count, size);
}
