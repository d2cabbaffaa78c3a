/* Integers as files store them, at any alignment. */
#pragma once

#include <stdint.h>

static inline uint32_t fl_load_le16(const uint8_t *at) { return at[0] | (uint32_t)at[1] << 8; }
static inline uint32_t fl_load_be16(const uint8_t *at) { return (uint32_t)at[0] << 8 | at[1]; }

static inline uint32_t fl_load_le32(const uint8_t *at) {
    return fl_load_le16(at) | fl_load_le16(at + 2) << 16;
}

static inline uint32_t fl_load_be32(const uint8_t *at) {
    return fl_load_be16(at) << 16 | fl_load_be16(at + 2);
}
