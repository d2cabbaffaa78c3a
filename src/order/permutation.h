/* A random permutation of [0, size) that is computed, not stored: any entry costs the same few
 * nanoseconds, whatever the size.
 *
 * It is a Feistel network on the fewest bits that cover the size. A result that falls outside is
 * fed through again, which takes under two tries on average. */
#pragma once

#include <stdint.h>

typedef struct fl_permutation {
    uint64_t size, key;
    int low_bits, high_bits, rounds;
    const uint16_t *table; /* optional; only for this key */
} fl_permutation;

fl_permutation fl_permutation_make(int64_t size, uint64_t key);
/* What each round makes of each half, for the caller to set as `table` and to free. That makes a
 * long permutation faster, and no different. NULL if it is not worth it, or memory ran out. */
uint16_t *fl_permutation_tabulate(const fl_permutation *permutation);
int64_t fl_permute(const fl_permutation *permutation, int64_t index);
/* In place, and several times as fast for each. */
void fl_permute_all(const fl_permutation *permutation, int64_t *indexes, int64_t count);
