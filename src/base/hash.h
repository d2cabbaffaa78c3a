/* Hashes and random numbers, none of them cryptographic. Saved states and the order of rows depend
 * on every bit of the results, so these functions must not change between releases. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <xxhash.h>

#define FL_GOLDEN_RATIO UINT64_C(0x9e3779b97f4a7c15)

/* Mixes the bits of `value` with SplitMix64's constants. The function is a bijection, and every
 * input bit affects every output bit. */
static inline uint64_t fl_scramble(uint64_t value) {
    value = (value ^ value >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    value = (value ^ value >> 27) * UINT64_C(0x94d049bb133111eb);
    return value ^ value >> 31;
}

/* Derives a new key from `key` and `value`. The arguments do not commute, so seed 1 in epoch 2 has
 * nothing in common with seed 2 in epoch 1. */
static inline uint64_t fl_hash(uint64_t key, uint64_t value) {
    return fl_scramble(fl_scramble(key + FL_GOLDEN_RATIO) ^ value);
}

static inline uint64_t fl_hash_bytes(uint64_t key, const void *bytes, size_t size) {
    return fl_hash(key, XXH3_64bits(bytes, size));
}

static inline uint64_t fl_hash_text(uint64_t key, const char *text) {
    return fl_hash_bytes(key, text, strlen(text));
}

/* A SplitMix64 generator. To seed it, set `state` to a key. */
typedef struct fl_random {
    uint64_t state;
} fl_random;

static inline uint64_t fl_random_bits(fl_random *random) {
    random->state += FL_GOLDEN_RATIO;
    return fl_scramble(random->state);
}

/* Returns a uniform number in [low, high). */
static inline double fl_random_between(fl_random *random, double low, double high) {
    return low + (high - low) * ((double)(fl_random_bits(random) >> 11) * 0x1p-53);
}

/* Returns a uniform integer in [0, count). */
static inline int64_t fl_random_below(fl_random *random, int64_t count) {
    return (int64_t)(__extension__(unsigned __int128) fl_random_bits(random) * (uint64_t)count >>
                     64);
}
