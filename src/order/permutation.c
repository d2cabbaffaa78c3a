#include "order/permutation.h"

#include "base/hash.h"

fl_permutation fl_permutation_make(int64_t size, uint64_t key) {
    /* Narrow halves mix slowly, so tiny sizes get more bits and small ones more rounds. */
    int bits = size <= 64 ? 6 : 64 - __builtin_clzll((uint64_t)size - 1);
    return (fl_permutation){(uint64_t)size, key, bits / 2, bits - bits / 2, bits <= 12 ? 12 : 6};
}

static uint64_t round_bits(uint64_t key, uint64_t half, int bits) {
    return fl_scramble(key ^ half) >> (64 - bits);
}

int64_t fl_permute(const fl_permutation *permutation, int64_t index) {
    uint64_t value = (uint64_t)index;
    do {
        uint64_t high = value >> permutation->low_bits;
        uint64_t low = value ^ high << permutation->low_bits;
        uint64_t key = permutation->key;
        for (int round = 0; round < permutation->rounds; round += 2) {
            key += FL_GOLDEN_RATIO;
            high ^= round_bits(key, low, permutation->high_bits);
            key += FL_GOLDEN_RATIO;
            low ^= round_bits(key, high, permutation->low_bits);
        }
        value = high << permutation->low_bits | low;
    } while (value >= permutation->size);
    return (int64_t)value;
}
