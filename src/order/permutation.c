#include "order/permutation.h"

#include "base/hash.h"
#include "base/numbers.h"

fl_permutation fl_permutation_make(int64_t size, uint64_t key) {
    /* Narrow halves mix slowly, so tiny sizes get more bits and small ones more rounds. */
    int bits = size <= 64 ? 6 : 64 - __builtin_clzll((uint64_t)size - 1);
    return (fl_permutation){(uint64_t)size, key, bits / 2, bits - bits / 2, bits <= 12 ? 12 : 6};
}

static uint64_t round_bits(uint64_t key, uint64_t half, int bits) {
    return fl_scramble(key ^ half) >> (64 - bits);
}

/* A round at a time for all values, since one value's rounds must each wait for the last. */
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
