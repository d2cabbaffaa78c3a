/* A PNG is a signature followed by chunks. Each chunk has a length, a type, data and a checksum. */
#pragma once

#include "base/bytes.h"
#include "base/numbers.h"
#include "image/codecs/codec.h"

enum { FL_PNG_SIGNATURE_SIZE = 8, FL_PNG_CHUNK_HEADER_SIZE = 8, FL_PNG_CHECKSUM_SIZE = 4 };

typedef struct fl_png_chunk {
    const uint8_t *type; /* Four letters. */
    fl_bytes data;
    bool is_cut; /* True if the file ends inside the data. `data` is then the part that remains. */
} fl_png_chunk;

/* Returns the part of the file that follows the signature. */
static inline fl_bytes fl_png_chunks(const fl_image *image) {
    return (fl_bytes){image->data + FL_PNG_SIGNATURE_SIZE, image->size - FL_PNG_SIGNATURE_SIZE};
}

/* Consumes a chunk without checking its checksum. Returns false at the end of the file. */
static inline bool fl_png_next_chunk(fl_bytes *rest, fl_png_chunk *out) {
    const uint8_t *header = fl_bytes_take(rest, FL_PNG_CHUNK_HEADER_SIZE);
    if (!header)
        return false;
    int64_t length = fl_load_be32(header), left = (int64_t)rest->size;
    *out = (fl_png_chunk){header + 4, {rest->data, (size_t)fl_min(length, left)}, length > left};
    fl_bytes_take(rest, (size_t)fl_min(length + FL_PNG_CHECKSUM_SIZE, left));
    return true;
}

static inline bool fl_png_chunk_is(const fl_png_chunk *chunk, const char *type) {
    return memcmp(chunk->type, type, 4) == 0;
}
