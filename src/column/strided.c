#include "column/strided.h"

#include <string.h>

#include "column/numbers.h"

fl_gather fl_gather_plan(fl_dtype dtype, int ndim, const int64_t *shape, const int64_t *strides) {
    int axis = ndim;
    int64_t bytes = fl_dtype_size(dtype);
    while (axis > 0 && (strides[axis - 1] == bytes || shape[axis - 1] == 1))
        bytes *= shape[--axis];
    return (fl_gather){
        .shape = shape, .strides = strides, .piece_axis = axis, .piece_bytes = bytes};
}

/* Returns the end of what it wrote. */
static uint8_t *copy_from(const fl_gather *self, uint8_t *out, const uint8_t *in, int axis) {
    int64_t size = self->piece_bytes;
    if (axis == self->piece_axis)
        return (uint8_t *)memcpy(out, in, (size_t)size) + size;
    int64_t length = self->shape[axis], stride = self->strides[axis];
    if (axis + 1 == self->piece_axis && size <= 8) {
        fl_copy_strided(out, in, stride, length, size);
        return out + length * size;
    }
    for (int64_t i = 0; i < length; i++)
        out = copy_from(self, out, in + i * stride, axis + 1);
    return out;
}

void fl_gather_run(const fl_gather *gather, void *out, const void *in) {
    copy_from(gather, out, in, 0);
}

void fl_array_copy_out(void *out, const fl_array *array) {
    fl_gather gather = {.piece_bytes = (int64_t)array->size};
    if (array->strides && fl_dtype_is_number(array->dtype))
        gather = fl_gather_plan(array->dtype, array->ndim, array->shape, array->strides);
    fl_gather_run(&gather, out, array->data);
}
