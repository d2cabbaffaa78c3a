#include "kernels/padding.h"

#include <string.h>

#include "base/numbers.h"

/* A block is written once, from its first byte to its last. */
typedef struct writer {
    uint8_t *out;
    const uint8_t *in; /* NULL if every value is the byte 1. */
    const int64_t *shape, *lengths;
    int last_axis;                /* The values and the block agree along every later axis. */
    int64_t strides[FL_MAX_DIMS]; /* The block's, in bytes. */
    const fl_filler *filler;
    int64_t item_size;
} writer;

static void write_padding(writer *self, int64_t size) {
    const uint8_t *item = self->filler->item;
    if (size == 0)
        return;
    if (memcmp(item, item + 1, (size_t)self->item_size - 1) == 0) {
        memset(self->out, item[0], (size_t)size);
    } else {
        memcpy(self->out, item, (size_t)self->item_size);
        for (int64_t done = self->item_size; done < size; done *= 2)
            memcpy(self->out + done, self->out, (size_t)fl_min(done, size - done));
    }
    self->out += size;
}

static void write_values(writer *self, int64_t size) {
    if (self->in) {
        memcpy(self->out, self->in, (size_t)size);
        self->in += size;
    } else {
        memset(self->out, 1, (size_t)size);
    }
    self->out += size;
}

static void write_axis(writer *self, int axis) {
    int64_t length = self->lengths[axis];
    int64_t padding = (self->shape[axis] - length) * self->strides[axis];
    if (self->filler->comes_first)
        write_padding(self, padding);
    if (axis == self->last_axis)
        write_values(self, length * self->strides[axis]);
    else
        for (int64_t i = 0; i < length; i++)
            write_axis(self, axis + 1);
    if (!self->filler->comes_first)
        write_padding(self, padding);
}

static void write_block(writer *self, int ndim, bool has_values) {
    int64_t size = self->item_size;
    for (int axis = ndim - 1; axis >= 0; axis--) {
        self->strides[axis] = size;
        size = fl_size_product(size, self->shape[axis]);
        has_values &= self->lengths[axis] > 0;
        if (self->last_axis == 0 && self->lengths[axis] != self->shape[axis])
            self->last_axis = axis;
    }
    if (has_values)
        write_axis(self, 0);
    else
        write_padding(self, size);
}

void fl_pad_array(void *block, int ndim, const int64_t *shape, const fl_array *value,
                  int64_t item_size, const fl_filler *filler) {
    writer self = {.out = block,
                   .in = value->data,
                   .shape = shape,
                   .lengths = value->shape,
                   .filler = filler,
                   .item_size = item_size};
    write_block(&self, ndim, value->data != NULL);
}

void fl_mark_array(bool *block, int ndim, const int64_t *shape, const int64_t *lengths,
                   bool padding_comes_first) {
    writer self = {.out = (uint8_t *)block,
                   .shape = shape,
                   .lengths = lengths,
                   .filler = &(fl_filler){.comes_first = padding_comes_first},
                   .item_size = sizeof(bool)};
    write_block(&self, ndim, true);
}
