/* Random access into a Snappy stream, for reading one value without decompressing its whole page.
 *
 * A stream consists of literals and of copies of earlier output. Decoding can start at any byte
 * that no later copy reaches back across, and one scan of the stream finds all such bytes. Snappy's
 * own compressor leaves one at least every 64 KiB, and in photographs almost every byte qualifies.
 * The code is correct without either assumption. */
#pragma once

#include "base/bytes.h"
#include "base/vector.h"

/* The result of that scan. A zeroed fl_snappy_map is ready for fl_snappy_map_build. */
typedef struct fl_snappy_map {
    /* `literals` says where each literal is stored. `tangles` lists the ranges of output that
     * copies tie together. Decoding can enter a tangle only at its start. */
    fl_vector literals, tangles;
    uint32_t stream_size;
} fl_snappy_map;

/* Scans a stream, which must already have been decompressed without error. The caller must free the
 * map even on failure. */
FL_CHECKED fl_status fl_snappy_map_build(fl_snappy_map *map, fl_bytes stream, fl_error *error);
void fl_snappy_map_free(fl_snappy_map *map);

/* A cut is the range of a stream that must be read to produce some range of its output. */
typedef struct fl_snappy_cut {
    uint32_t start, length; /* in bytes of the compressed stream */
    uint32_t literal;       /* the cut starts with this many bytes of a literal, without a tag */
    uint32_t skip;          /* the bytes of output that come before the wanted range */
} fl_snappy_cut;

/* Returns the cut that produces `size` bytes of output from offset `start`. `size` must not be
 * 0. */
fl_snappy_cut fl_snappy_map_cut(const fl_snappy_map *map, uint32_t start, uint32_t size);
/* Decodes the first `size` bytes of a cut's output, which include the bytes to skip. `cut` is the
 * compressed bytes, and `literal` comes from the fl_snappy_cut. Returns false if the bytes are
 * damaged. */
bool fl_snappy_expand_cut(fl_bytes cut, uint32_t literal, uint8_t *out, size_t size);
