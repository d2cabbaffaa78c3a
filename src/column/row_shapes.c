/* The storage holds the codes, padded to 8 bytes, and then the shapes, the histogram and a
 * trailer. */
#include "column/row_shapes.h"

#include <stdlib.h>

#include "base/hash.h"
#include "base/numbers.h"

typedef struct trailer {
    int64_t rows, count, ndim;
} trailer;

static int bytes_for_code(int64_t count) { return count <= 1 << 8 ? 1 : count <= 1 << 16 ? 2 : 4; }

fl_row_shapes fl_row_shapes_open(fl_vector storage) {
    const trailer *end = (const trailer *)((const char *)storage.data + storage.size) - 1;
    const int64_t *histogram = (const int64_t *)end - end->count;
    return (fl_row_shapes){.rows = end->rows,
                           .count = end->count,
                           .ndim = (int)end->ndim,
                           .shapes = histogram - end->count * end->ndim,
                           .histogram = histogram,
                           .codes = storage.data,
                           .code_bytes = bytes_for_code(end->count),
                           .storage = storage};
}

void fl_row_shapes_free(fl_row_shapes *shapes) {
    fl_vector_free(&shapes->storage);
    *shapes = (fl_row_shapes){0};
}

/* ---- Building */

static int key_length(const fl_shapes_builder *builder) { return (int)fl_max(builder->ndim, 1); }

static const int64_t *key_of(const fl_shapes_builder *builder, size_t code) {
    return (const int64_t *)builder->keys.data + code * (size_t)key_length(builder);
}

static bool are_equal(const int64_t *key, const int64_t *other, int length) {
    for (int i = 0; i < length; i++)
        if (key[i] != other[i])
            return false;
    return true;
}

/* Returns the slot that has the key, or else the empty slot where it belongs. */
static uint32_t *find_slot(const fl_shapes_builder *builder, const int64_t *key) {
    int length = key_length(builder);
    uint64_t hash = 0;
    for (int i = 0; i < length; i++)
        hash = fl_scramble(hash ^ (uint64_t)key[i]);
    for (;; hash++) {
        uint32_t *slot = &builder->table[hash & (builder->table_size - 1)];
        if (*slot == 0 || are_equal(key, key_of(builder, *slot - 1), length))
            return slot;
    }
}

/* The table is kept at most half full. */
static bool make_room(fl_shapes_builder *builder, size_t count) {
    if (2 * count < builder->table_size)
        return true;
    free(builder->table);
    builder->table_size = builder->table_size ? 2 * builder->table_size : 1024;
    builder->table = count < INT32_MAX ? calloc(builder->table_size, sizeof *builder->table) : NULL;
    for (size_t code = 0; builder->table && code < count; code++)
        *find_slot(builder, key_of(builder, code)) = (uint32_t)code + 1;
    return builder->table != NULL;
}

void fl_shapes_builder_add(fl_shapes_builder *builder, const int64_t *key) {
    size_t count = FL_VECTOR_COUNT(&builder->histogram, int64_t);
    builder->failed = builder->failed || !make_room(builder, count);
    if (builder->failed)
        return;
    uint32_t *slot = find_slot(builder, key);
    if (*slot == 0) {
        *slot = (uint32_t)count + 1;
        fl_vector_add(&builder->keys, key, (size_t)key_length(builder) * sizeof *key);
        fl_write_number(&builder->histogram, 0);
    }
    uint32_t *code = fl_vector_extend(&builder->codes, sizeof *code);
    builder->failed = !code || builder->keys.failed || builder->histogram.failed;
    if (builder->failed)
        return;
    *code = *slot - 1;
    ((int64_t *)builder->histogram.data)[*code]++;
}

/* Every supported CPU is little-endian, so a code's low bytes come first. */
static void narrow_codes(fl_vector *codes, int64_t rows, int bytes) {
    uint8_t *data = codes->data;
    for (int64_t row = 0; bytes < 4 && row < rows; row++)
        for (int i = 0; i < bytes; i++)
            data[row * bytes + i] = data[row * 4 + i];
    codes->size = (size_t)(rows * bytes);
    fl_vector_add(codes, &(int64_t){0}, -codes->size % sizeof(int64_t));
}

fl_status fl_shapes_builder_finish(fl_shapes_builder *builder, fl_status status, fl_vector *storage,
                                   fl_error *error) {
    fl_vector *all = &builder->codes;
    trailer end = {(int64_t)FL_VECTOR_COUNT(all, uint32_t),
                   (int64_t)FL_VECTOR_COUNT(&builder->histogram, int64_t), builder->ndim};
    all->failed |= builder->failed;
    narrow_codes(all, end.rows, bytes_for_code(end.count));
    fl_vector_add(all, builder->keys.data, builder->ndim > 0 ? builder->keys.size : 0);
    fl_vector_add(all, builder->histogram.data, builder->histogram.size);
    fl_vector_add(all, &end, sizeof end);
    fl_vector_trim(all);
    if (status == FL_OK)
        status = fl_vector_check(all, error);
    if (status == FL_OK)
        *storage = *all;
    else
        fl_vector_free(all);
    fl_vector_free(&builder->keys);
    fl_vector_free(&builder->histogram);
    free(builder->table);
    return status;
}
