/* A random permutation of [0, size) that is computed instead of stored. Any entry takes the same
 * few nanoseconds, whatever the size.
 *
 * The permutation is a Feistel network on the fewest bits that cover the size, with a minimum of
 * six. A result outside the range is fed through again (cycle walking). That takes under two tries
 * on average, except for sizes up to 32. */
#pragma once

#include <stdint.h>

typedef struct fl_permutation {
    uint64_t size, key;
    int low_bits, high_bits, rounds; /* the widths of the two halves, and the number of rounds */
    const uint16_t *table; /* from fl_permutation_tabulate, or NULL; valid only for this key */
} fl_permutation;

fl_permutation fl_permutation_make(int64_t size, uint64_t key);
/* Precomputes each round's output for every value of a half. Setting the result as `table` makes
 * fl_permute_all faster without changing its results. The caller must free the table. Returns NULL
 * if the size is too small or too large to gain from a table, or if memory ran out. */
uint16_t *fl_permutation_tabulate(const fl_permutation *permutation);
int64_t fl_permute(const fl_permutation *permutation, int64_t index);
/* Replaces each index with fl_permute of that index, several times as fast as separate calls. */
void fl_permute_all(const fl_permutation *permutation, int64_t *indexes, int64_t count);
