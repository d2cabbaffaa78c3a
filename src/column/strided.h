/* Copies an array with arbitrary strides, such as a NumPy view, into contiguous memory in C order.
 * Trailing dimensions that are already contiguous are copied together, as one piece. */
#pragma once

#include "kernels/cast.h"

/* A plan for copying arrays of one shape and one set of strides. */
typedef struct fl_gather {
    const int64_t *shape, *strides; /* the strides are in bytes */
    int piece_axis;                 /* the first of the trailing dimensions that are contiguous */
    int64_t piece_bytes;            /* the size of those dimensions together */
} fl_gather;

/* Makes a plan. The plan borrows `shape` and `strides`, which must outlive it. */
fl_gather fl_gather_plan(fl_dtype dtype, int ndim, const int64_t *shape, const int64_t *strides);
void fl_gather_run(const fl_gather *gather, void *out, const void *in);
/* Copies the `array->size` bytes of an array to `out`. The array may hold numbers or bytes, and its
 * strides may be NULL. */
void fl_array_copy_out(void *out, const fl_array *array);
