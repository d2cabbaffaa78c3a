/* Copies arrays of different shapes into blocks of one shape, and fills the room that is left. */
#pragma once

#include "feedline.h"
#include "kernels/kernels.h"

/* How arrays are padded. A zeroed struct pads with zeros, after the values. */
typedef struct fl_filler {
    bool comes_first; /* The padding comes before the values, along every axis. */
    uint8_t item[8];  /* One number of the arrays' dtype. */
} fl_filler;

/* Returns the kernel that scales levels to float32, float16 or bfloat16. */
static inline fl_scale_kernel *fl_scale_kernel_for(const fl_kernels *kernels, fl_dtype dtype) {
    return dtype == FL_FLOAT32   ? kernels->scale_to_float32
           : dtype == FL_FLOAT16 ? kernels->scale_to_float16
                                 : kernels->scale_to_bfloat16;
}

/* Converts the uint8 levels of an image to floats. */
typedef struct fl_level_scaling {
    fl_scale_kernel *kernel;
    size_t channels;
    /* The axis of the channels if each has its own plane, or -1 if they alternate. */
    int plane_axis;
    /* For each channel, the scaling of a run of levels whose first is in that channel. */
    fl_scaling from_channel[FL_PIXEL_BYTES];
} fl_level_scaling;

/* Fills `block`, which has room for an array of `shape`, with `value` and its padding. `value` must
 * be no longer than `shape` along any axis. If it has no data, the whole block is padding. */
void fl_pad_array(void *block, int ndim, const int64_t *shape, const fl_array *value,
                  int64_t item_size, const fl_filler *filler);
/* Like fl_pad_array. If `scaling` is not NULL, `value` is uint8, and is converted on the way. */
void fl_pad_levels(void *block, int ndim, const int64_t *shape, const fl_array *value,
                   int64_t item_size, const fl_filler *filler, const fl_level_scaling *scaling);
/* Like fl_pad_array, for a block of booleans. It writes true where an array of `lengths` would
 * lie, and false in the padding. */
void fl_mark_array(bool *block, int ndim, const int64_t *shape, const int64_t *lengths,
                   bool padding_comes_first);
