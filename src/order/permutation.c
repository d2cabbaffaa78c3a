#include "order/permutation.h"

#include <stdlib.h>

#include "base/hash.h"
#include "base/numbers.h"

enum { ROUNDS = 6 };

fl_permutation fl_permutation_make(int64_t size, uint64_t key) {
    /* Narrow halves mix slowly, so tiny sizes get extra bits and small sizes get extra rounds. */
    int bits = size <= 64 ? 6 : 64 - __builtin_clzll((uint64_t)size - 1);
    return (fl_permutation){.size = (uint64_t)size,
                            .key = key,
                            .low_bits = bits / 2,
                            .high_bits = bits - bits / 2,
                            .rounds = bits <= 12 ? 2 * ROUNDS : ROUNDS};
}

static uint64_t round_bits(uint64_t key, uint64_t half, int bits) {
    return fl_scramble(key ^ half) >> (64 - bits);
}

uint16_t *fl_permutation_tabulate(const fl_permutation *permutation) {
    int bits[] = {permutation->low_bits, permutation->high_bits};
    if (bits[0] < 8 || bits[1] > 15)
        return NULL;
    uint16_t *table = malloc(((size_t)permutation->rounds << bits[1]) * sizeof *table),
             *next = table;
    uint64_t key = permutation->key;
    for (int round = 0; table && round < permutation->rounds; round++) {
        key += FL_GOLDEN_RATIO;
        for (uint64_t half = 0; half >> bits[round % 2] == 0; half++)
            *next++ = (uint16_t)round_bits(key, half, bits[1 - round % 2]);
    }
    return table;
}

static void encipher_by_table(const fl_permutation *permutation, uint64_t *values, int count) {
    int low_bits = permutation->low_bits;
    size_t lows = (size_t)1 << low_bits, both = lows + ((size_t)1 << permutation->high_bits);
    const uint16_t *table = permutation->table;
    for (int i = 0; i < count; i++) {
        uint64_t low = values[i] & (lows - 1), high = values[i] >> low_bits;
        for (size_t pair = 0; pair < ROUNDS / 2; pair++) {
            high ^= table[pair * both + low];
            low ^= table[pair * both + lows + high];
        }
        values[i] = high << low_bits | low;
    }
}

/* Applies each round to all the values before starting the next round. The rounds of one value
 * depend on each other, but the CPU can overlap different values. */
static inline void encipher(const fl_permutation *permutation, uint64_t *values, int count) {
    int low_bits = permutation->low_bits, high_bits = permutation->high_bits;
    uint64_t key = permutation->key, low_mask = (UINT64_C(1) << low_bits) - 1;
    for (int round = 0; round < permutation->rounds; round += 2) {
        key += FL_GOLDEN_RATIO;
        for (int i = 0; i < count; i++)
            values[i] ^= round_bits(key, values[i] & low_mask, high_bits) << low_bits;
        key += FL_GOLDEN_RATIO;
        for (int i = 0; i < count; i++)
            values[i] ^= round_bits(key, values[i] >> low_bits, low_bits);
    }
}

int64_t fl_permute(const fl_permutation *permutation, int64_t index) {
    uint64_t value = (uint64_t)index;
    do
        encipher(permutation, &value, 1);
    while (value >= permutation->size);
    return (int64_t)value;
}

void fl_permute_all(const fl_permutation *permutation, int64_t *indexes, int64_t count) {
    enum { GROUP = 256 };
    for (int64_t first = 0; first < count; first += GROUP) {
        uint64_t values[GROUP];
        int owners[GROUP], waiting = (int)fl_min(count - first, GROUP);
        for (int i = 0; i < waiting; i++) {
            values[i] = (uint64_t)indexes[first + i];
            owners[i] = i;
        }
        while (waiting > 0) {
            if (permutation->table)
                encipher_by_table(permutation, values, waiting);
            else
                encipher(permutation, values, waiting);
            int outside = 0;
            for (int i = 0; i < waiting; i++) {
                uint64_t value = values[outside] = values[i];
                indexes[first + (owners[outside] = owners[i])] = (int64_t)value;
                outside += value >= permutation->size;
            }
            waiting = outside;
        }
    }
}
