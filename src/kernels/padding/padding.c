#include "kernels/padding/padding.h"

#include <string.h>

#include "base/numbers.h"
#include "kernels/padding/stream.h"

/* A block is written once, from its first byte to its last. */
typedef struct writer {
    fl_stream *stream;
    const uint8_t *in; /* NULL if every value is the byte 1. */
    const int64_t *shape, *lengths;
    int last_axis;                /* The values and the block agree along every later axis. */
    int64_t strides[FL_MAX_DIMS]; /* The block's, in bytes. */
    const fl_filler *filler;
    int64_t item_size;
    const fl_level_lookup *lookup; /* NULL if the values are copied. */
    int64_t channel;               /* That of the next level. */
} writer;

/* Writes the next `size` bytes of the block, which are whole items. */
typedef void piece_function(writer *self, uint8_t *out, size_t size);

static void fill_piece(writer *self, uint8_t *out, size_t size) {
    const uint8_t *item = self->filler->item;
    size_t item_size = (size_t)self->item_size;
    if (memcmp(item, item + 1, item_size - 1) == 0) {
        memset(out, item[0], size);
        return;
    }
    memcpy(out, item, item_size);
    for (size_t done = item_size; done < size; done *= 2)
        memcpy(out + done, out, done < size - done ? done : size - done);
}

static void mark_piece(writer *self, uint8_t *out, size_t size) { memset(out, 1, size); }

static void copy_piece(writer *self, uint8_t *out, size_t size) {
    memcpy(out, self->in, size);
    self->in += size;
}

/* Converts every `step`th level. Each caller gives a constant `item_size`. */
static inline void look_up(uint8_t *restrict out, const uint8_t *in, size_t count, size_t step,
                           const uint8_t *table, size_t item_size) {
#pragma GCC unroll 8
    for (size_t i = 0; i < count; i += step)
        memcpy(out + i * item_size, table + in[i] * item_size, item_size);
}

static void convert_channel(const writer *self, uint8_t *out, const uint8_t *in, size_t count,
                            size_t step, int64_t channel) {
    const uint8_t *table = self->lookup->table + channel * FL_LEVELS * self->item_size;
    if (self->item_size == 2)
        look_up(out, in, count, step, table, 2);
    else if (self->item_size == 4)
        look_up(out, in, count, step, table, 4);
    else
        look_up(out, in, count, step, table, 8);
}

static void convert_planar_piece(writer *self, uint8_t *out, size_t size) {
    size_t count = size / (size_t)self->item_size;
    convert_channel(self, out, self->in, count, 1, self->channel);
    self->in += count;
}

static void convert_interleaved_piece(writer *self, uint8_t *out, size_t size) {
    int64_t count = (int64_t)size / self->item_size, channels = self->lookup->channels;
    for (int64_t i = 0; i < fl_min(channels, count); i++)
        convert_channel(self, out + i * self->item_size, self->in + i, (size_t)(count - i),
                        (size_t)channels, (self->channel + i) % channels);
    self->channel = (self->channel + count) % channels;
    self->in += count;
}

static inline void write_pieces(writer *self, piece_function *write_piece, int64_t size) {
    for (; size > 0; size -= FL_LARGEST_PIECE) {
        size_t piece = (size_t)fl_min(size, FL_LARGEST_PIECE);
        write_piece(self, fl_stream_extend(self->stream, piece), piece);
    }
}

static bool has_planes(const writer *self) { return self->lookup && self->lookup->plane_axis >= 0; }

static void write_values(writer *self, int64_t size) {
    if (!self->in)
        write_pieces(self, mark_piece, size);
    else if (!self->lookup)
        write_pieces(self, copy_piece, size);
    else
        write_pieces(self, has_planes(self) ? convert_planar_piece : convert_interleaved_piece,
                     size);
}

static void write_axis(writer *self, int axis) {
    int64_t length = self->lengths[axis];
    int64_t padding = (self->shape[axis] - length) * self->strides[axis];
    if (self->filler->comes_first)
        write_pieces(self, fill_piece, padding);
    if (axis == self->last_axis)
        write_values(self, length * self->strides[axis]);
    for (int64_t i = 0; axis < self->last_axis && i < length; i++) {
        if (self->lookup && axis == self->lookup->plane_axis)
            self->channel = i;
        write_axis(self, axis + 1);
    }
    if (!self->filler->comes_first)
        write_pieces(self, fill_piece, padding);
}

static void write_block(writer *self, void *block, int ndim, bool has_values) {
    int64_t size = self->item_size;
    for (int axis = ndim - 1; axis >= 0; axis--) {
        self->strides[axis] = size;
        size = fl_size_product(size, self->shape[axis]);
        has_values &= self->lengths[axis] > 0;
        if (self->last_axis == 0 && self->lengths[axis] != self->shape[axis])
            self->last_axis = axis;
    }
    /* Each plane has its own table, so no run of values may span two planes. */
    if (has_planes(self) && self->last_axis <= self->lookup->plane_axis)
        self->last_axis = self->lookup->plane_axis + 1;
    fl_stream stream;
    fl_stream_open(&stream, block, size);
    self->stream = &stream;
    if (has_values)
        write_axis(self, 0);
    else
        write_pieces(self, fill_piece, size);
    fl_stream_close(&stream);
    self->stream = NULL;
}

void fl_pad_levels(void *block, int ndim, const int64_t *shape, const fl_array *value,
                   int64_t item_size, const fl_filler *filler, const fl_level_lookup *lookup) {
    writer self = {.in = value->data,
                   .shape = shape,
                   .lengths = value->shape,
                   .filler = filler,
                   .item_size = item_size,
                   .lookup = lookup};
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
                   .filler = &(fl_filler){.comes_first = padding_comes_first},
                   .item_size = sizeof(bool)};
    write_block(&self, block, ndim, true);
}
