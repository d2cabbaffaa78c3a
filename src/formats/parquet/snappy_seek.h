/* Reads a few bytes from the middle of a Snappy stream.
 *
 * The stream is literals and copies of earlier output. Decoding can start at any byte that no later
 * copy reaches back across, and one scan finds them. Snappy's own compressor leaves one at least
 * every 64 KiB, and in photographs almost every byte is one; but nothing here assumes either. */
#pragma once

#include "base/bytes.h"
#include "base/vector.h"

/* Start from a zeroed one. */
typedef struct fl_snappy_map {
    fl_vector literals, tangles;
    uint32_t stream_size;
} fl_snappy_map;

/* The stream must have been decompressed without error. */
FL_CHECKED fl_status fl_snappy_map_build(fl_snappy_map *map, fl_bytes stream, fl_error *error);
void fl_snappy_map_free(fl_snappy_map *map);

/* The part of a stream that gives some of its output. */
typedef struct fl_snappy_cut {
    uint32_t start, length;
    uint32_t literal; /* it begins with this many bytes of a literal, without their tag */
    uint32_t skip;    /* output before that which is wanted */
} fl_snappy_cut;

/* `size` is not 0. */
fl_snappy_cut fl_snappy_map_cut(const fl_snappy_map *map, uint32_t start, uint32_t size);
/* Writes the first `size` bytes of a cut's output, those to skip included. False if it is damaged.
 */
bool fl_snappy_expand_cut(fl_bytes cut, uint32_t literal, uint8_t *out, size_t size);
