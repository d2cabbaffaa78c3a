#include "kernels/padding/padding.h"

#include <string.h>

#include "base/numbers.h"
#include "kernels/padding/stream.h"

enum { PREFETCH_DISTANCE = 4096 };

/* A block is written once, from its first byte to its last. */
typedef struct writer {
    fl_stream stream;
    const uint8_t *in; /* NULL if every value is the byte 1. */
    const uint8_t *end;
    const int64_t *shape, *lengths;
    int last_axis;                /* The values and the block agree along every later axis. */
    int64_t strides[FL_MAX_DIMS]; /* The block's, in bytes. */
    size_t item_size;
    bool padding_comes_first;
    uint8_t padding[FL_CACHE_LINE]; /* The filler's item, repeated. */

    const fl_level_scaling *scaling; /* NULL if the values are copied. */
    size_t channel;                  /* That of the next level. */
} writer;

static inline void fill_piece(void *context, uint8_t *out, size_t size, bool past_cache) {
    const writer *self = context;
    if (past_cache) {
        self->stream.kernels->copy_past_cache(out, self->padding, 0, size / FL_CACHE_LINE);
        return;
    }
    for (; size > FL_CACHE_LINE; size -= FL_CACHE_LINE, out += FL_CACHE_LINE)
        memcpy(out, self->padding, FL_CACHE_LINE);
    memcpy(out, self->padding, size);
}

static inline void mark_piece(void *context, uint8_t *out, size_t size, bool past_cache) {
    const writer *self = context;
    uint8_t ones[FL_CACHE_LINE];
    if (past_cache)
        self->stream.kernels->copy_past_cache(out, memset(ones, 1, sizeof ones), 0,
                                              size / FL_CACHE_LINE);
    else
        memset(out, 1, size);
}

static inline void copy_piece(void *context, uint8_t *out, size_t size, bool past_cache) {
    writer *self = context;
    if (past_cache)
        self->stream.kernels->copy_past_cache(out, self->in, FL_CACHE_LINE, size / FL_CACHE_LINE);
    else
        memcpy(out, self->in, size);
    self->in += size;
}

/* The scale kernels bypass the cache by themselves, whenever they are given whole lines. */
static inline void scale_piece(void *context, uint8_t *out, size_t size, bool past_cache) {
    writer *self = context;
    const fl_level_scaling *scaling = self->scaling;
    size_t count = size / self->item_size;
    /* The levels have left the cache by now, and waiting for them would double the time. */
    size_t left = (size_t)(self->end - self->in);
    for (size_t i = PREFETCH_DISTANCE; past_cache && i < PREFETCH_DISTANCE + count && i < left;
         i += FL_CACHE_LINE)
        __builtin_prefetch(self->in + i);
    scaling->kernel(out, self->in, count, &scaling->from_channel[self->channel]);
    self->in += count;
    if (scaling->plane_axis < 0)
        self->channel = (self->channel + count) % scaling->channels;
}

static void write_padding(writer *self, int64_t size) {
    fl_stream_write(&self->stream, fill_piece, self, (size_t)size);
}

static void write_values(writer *self, int64_t size) {
    if (!self->in)
        fl_stream_write(&self->stream, mark_piece, self, (size_t)size);
    else if (self->scaling)
        fl_stream_write(&self->stream, scale_piece, self, (size_t)size);
    else
        fl_stream_write(&self->stream, copy_piece, self, (size_t)size);
}

static void write_axis(writer *self, int axis) {
    int64_t length = self->lengths[axis];
    int64_t padding = (self->shape[axis] - length) * self->strides[axis];
    if (self->padding_comes_first)
        write_padding(self, padding);
    if (axis == self->last_axis)
        write_values(self, length * self->strides[axis]);
    for (int64_t i = 0; axis < self->last_axis && i < length; i++) {
        if (self->scaling && axis == self->scaling->plane_axis)
            self->channel = (size_t)i;
        write_axis(self, axis + 1);
    }
    if (!self->padding_comes_first)
        write_padding(self, padding);
}

static void write_block(writer *self, void *block, int ndim, bool has_values) {
    int64_t size = (int64_t)self->item_size;
    for (int axis = ndim - 1; axis >= 0; axis--) {
        self->strides[axis] = size;
        size = fl_size_product(size, self->shape[axis]);
        has_values &= self->lengths[axis] > 0;
        if (self->last_axis == 0 && self->lengths[axis] != self->shape[axis])
            self->last_axis = axis;
    }
    /* Each plane is scaled in its own way, so no run of values may span two planes. */
    if (self->scaling && self->last_axis <= self->scaling->plane_axis)
        self->last_axis = self->scaling->plane_axis + 1;
    fl_stream_open(&self->stream, block, size);
    if (has_values)
        write_axis(self, 0);
    else
        write_padding(self, size);
    fl_stream_close(&self->stream);
    if (self->scaling)
        self->stream.kernels->finish_stores();
}

static void repeat_item(uint8_t line[FL_CACHE_LINE], const uint8_t *item, size_t item_size) {
    uint8_t word[8];
    for (size_t i = 0; i < sizeof word; i++)
        word[i] = item[i & (item_size - 1)];
    for (size_t i = 0; i < FL_CACHE_LINE; i += sizeof word)
        memcpy(line + i, word, sizeof word);
}

void fl_pad_levels(void *block, int ndim, const int64_t *shape, const fl_array *value,
                   int64_t item_size, const fl_filler *filler, const fl_level_scaling *scaling) {
    writer self = {.in = value->data,
                   .shape = shape,
                   .lengths = value->shape,
                   .item_size = (size_t)item_size,
                   .padding_comes_first = filler->comes_first,
                   .scaling = scaling};
    self.end = self.in ? self.in + value->size : NULL;
    repeat_item(self.padding, filler->item, self.item_size);
    write_block(&self, block, ndim, value->data != NULL);
}

void fl_pad_array(void *block, int ndim, const int64_t *shape, const fl_array *value,
                  int64_t item_size, const fl_filler *filler) {
    fl_pad_levels(block, ndim, shape, value, item_size, filler, NULL);
}

void fl_mark_array(bool *block, int ndim, const int64_t *shape, const int64_t *lengths,
                   bool padding_comes_first) {
    writer self = {.shape = shape,
                   .lengths = lengths,
                   .item_size = sizeof(bool),
                   .padding_comes_first = padding_comes_first};
    write_block(&self, block, ndim, true);
}
