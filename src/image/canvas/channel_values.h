#pragma once

#include <stdlib.h>

/* A number for each channel of an image, such as a mean or a fill. A zeroed struct gives every
 * channel 0. The step that read the values owns them, and copies of the struct borrow them. */
typedef struct fl_channel_values {
    float all; /* The value of every channel, if `each` is NULL. */
    int count; /* The length of `each`, or 0. */
    float *each;
} fl_channel_values;

static inline float fl_channel_value(fl_channel_values values, int channel) {
    return values.each ? values.each[channel] : values.all;
}

static inline void fl_channel_values_free(fl_channel_values *values) { free(values->each); }
