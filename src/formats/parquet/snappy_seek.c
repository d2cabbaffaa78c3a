#include "formats/parquet/snappy_seek.h"

#include <string.h>

#include "base/numbers.h"

typedef struct element {
    size_t length;
    size_t distance; /* how far back a copy reaches; 0 for a literal, whose bytes follow */
} element;

static bool read_element(fl_bytes *in, element *out) {
    const uint8_t *tag = fl_bytes_take(in, 1);
    if (!tag)
        return false;
    unsigned kind = *tag & 3, high = *tag >> 2;
    size_t extra = kind == 0 ? (high < 60 ? 0 : high - 59) : (size_t)1 << (kind - 1);
    const uint8_t *bytes = fl_bytes_take(in, extra);
    size_t number = 0;
    for (size_t i = 0; bytes && i < extra; i++)
        number |= (size_t)bytes[i] << 8 * i;
    if (kind == 0)
        *out = (element){(extra ? number : high) + 1, 0};
    else if (kind == 1)
        *out = (element){(high & 7) + 4, (size_t)(high >> 3) << 8 | number};
    else
        *out = (element){high + 1, number};
    return bytes && (kind == 0 || out->distance > 0);
}

/* A literal or a tangle, which covers the output from `start` to `end`. */
typedef struct piece {
    uint32_t start, end;
    uint32_t stored_at; /* for a literal, the offset of its bytes in the stream */
} piece;

static void add_tangle(fl_vector *tangles, piece tangle) {
    const piece *items = tangles->data;
    size_t count = FL_VECTOR_COUNT(tangles, piece);
    for (; count > 0 && items[count - 1].end > tangle.start; count--)
        tangle.start = (uint32_t)fl_min(tangle.start, items[count - 1].start);
    tangles->size = count * sizeof(piece);
    fl_vector_add(tangles, &tangle, sizeof tangle);
}

fl_status fl_snappy_map_build(fl_snappy_map *map, fl_bytes stream, fl_error *error) {
    fl_bytes in = stream;
    map->stream_size = (uint32_t)stream.size;
    uint64_t total;
    bool sound = fl_bytes_varint(&in, &total);
    for (uint32_t at = 0; sound && at < total;) {
        element next = {0};
        sound = read_element(&in, &next) && next.distance <= at && next.length <= total - at;
        uint32_t end = at + (uint32_t)next.length;
        if (next.distance > 0) {
            add_tangle(&map->tangles, (piece){at - (uint32_t)next.distance, end});
        } else {
            fl_vector_add(&map->literals, &(piece){at, end, (uint32_t)(in.data - stream.data)},
                          sizeof(piece));
            sound = sound && fl_bytes_take(&in, next.length);
        }
        at = end;
    }
    FL_TRY(fl_vector_check(&map->literals, error));
    FL_TRY(fl_vector_check(&map->tangles, error));
    return sound ? FL_OK : FL_FAIL(error, FL_ERROR_DATA, "the Snappy data is damaged");
}

void fl_snappy_map_free(fl_snappy_map *map) {
    fl_vector_free(&map->literals);
    fl_vector_free(&map->tangles);
}

/* Returns how many of the pieces start at or before `at`. */
static size_t count_begun(const fl_vector *pieces, uint32_t at) {
    size_t low = 0, high = FL_VECTOR_COUNT(pieces, piece);
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (((const piece *)pieces->data)[middle].start <= at)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

fl_snappy_cut fl_snappy_map_cut(const fl_snappy_map *map, uint32_t start, uint32_t size) {
    const piece *literals = map->literals.data, *tangles = map->tangles.data;
    size_t tangle = count_begun(&map->tangles, start);
    uint32_t from =
        tangle > 0 && start < tangles[tangle - 1].end ? tangles[tangle - 1].start : start;
    /* A copy's output is always inside a tangle and never at its start, so `from` is in a
     * literal. */
    const piece *first = &literals[count_begun(&map->literals, from) - 1];
    fl_snappy_cut cut = {.start = first->stored_at + (from - first->start),
                         .literal = first->end - from,
                         .skip = start - from};

    uint32_t end = start + size;
    size_t begun = count_begun(&map->literals, end - 1);
    const piece *last = &literals[begun - 1];
    if (end <= last->end)
        cut.length = last->stored_at + (end - last->start) - cut.start;
    else if (begun < FL_VECTOR_COUNT(&map->literals, piece))
        cut.length = last[1].stored_at - cut.start;
    else
        cut.length = map->stream_size - cut.start;
    return cut;
}

bool fl_snappy_expand_cut(fl_bytes cut, uint32_t literal, uint8_t *out, size_t size) {
    element next = {literal, 0};
    for (size_t at = 0;;) {
        size_t length = next.length < size - at ? next.length : size - at;
        const uint8_t *from = next.distance == 0 ? fl_bytes_take(&cut, length) : NULL;
        if (next.distance > at || (next.distance == 0 && !from))
            return false;
        if (from || next.distance >= length)
            memcpy(out + at, from ? from : out + at - next.distance, length);
        else
            for (size_t i = at; i < at + length; i++)
                out[i] = out[i - next.distance];
        at += length;
        if (at == size)
            return true;
        if (!read_element(&cut, &next))
            return false;
    }
}
