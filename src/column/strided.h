/* Copies numbers that lie at any strides, in C order. */
#pragma once

#include "kernels/cast.h"

typedef struct fl_gather {
    const int64_t *shape, *strides;
    int piece_axis;      /* the first of the last dimensions, which lie in one piece ... */
    int64_t piece_bytes; /* ... of this size */
} fl_gather;

/* It borrows the shape and the strides. */
fl_gather fl_gather_plan(fl_dtype dtype, int ndim, const int64_t *shape, const int64_t *strides);
void fl_gather_run(const fl_gather *gather, void *out, const void *in);
/* Numbers or bytes, with strides or without. */
void fl_array_copy_out(void *out, const fl_array *array);
