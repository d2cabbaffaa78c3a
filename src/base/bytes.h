/* Reads integers and strings in the forms that files store them in, at any alignment. Nothing here
 * allocates. The fl_load functions do not check bounds, and the fl_bytes functions do. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

static inline uint32_t fl_load_le16(const uint8_t *at) { return at[0] | (uint32_t)at[1] << 8; }
static inline uint32_t fl_load_be16(const uint8_t *at) { return (uint32_t)at[0] << 8 | at[1]; }

static inline uint32_t fl_load_le32(const uint8_t *at) {
    return fl_load_le16(at) | fl_load_le16(at + 2) << 16;
}

static inline uint32_t fl_load_be32(const uint8_t *at) {
    return fl_load_be16(at) << 16 | fl_load_be16(at + 2);
}

/* A view of memory that something else owns. A parser consumes the view from the front. */
typedef struct fl_bytes {
    const uint8_t *data;
    size_t size;
} fl_bytes;

/* Consumes `size` bytes and returns their address. If fewer remain, returns NULL and leaves `in`
 * unchanged. */
static inline const uint8_t *fl_bytes_take(fl_bytes *in, size_t size) {
    if (size > in->size)
        return NULL;
    *in = (fl_bytes){in->data + size, in->size - size};
    return in->data - size;
}

/* Consumes an unsigned LEB128 number: groups of 7 bits, lowest first. Returns false if the input
 * ends inside the number, or if the number has more than ten bytes. */
static inline bool fl_bytes_varint(fl_bytes *in, uint64_t *out) {
    *out = 0;
    for (int shift = 0; shift < 64 && in->size > 0; shift += 7) {
        uint8_t byte = *fl_bytes_take(in, 1);
        *out |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return true;
    }
    return false;
}

/* Undoes zigzag encoding, in which 0, 1, 2 and 3 stand for 0, -1, 1 and -2. */
static inline int64_t fl_unzigzag(uint64_t number) {
    return (int64_t)(number >> 1 ^ -(number & 1));
}

/* Returns a view of `text` without its terminator. */
static inline fl_bytes fl_bytes_of(const char *text) {
    return (fl_bytes){(const uint8_t *)text, strlen(text)};
}

static inline bool fl_bytes_are(fl_bytes bytes, const char *text) {
    return bytes.size == strlen(text) &&
           (bytes.size == 0 || memcmp(bytes.data, text, bytes.size) == 0);
}
