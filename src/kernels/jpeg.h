/* The two stages of a baseline JPEG that take its time: Huffman codes and the inverse DCT.
 *
 * One stream of codes is a chain of table look-ups, each waiting for the one before, with a branch
 * at the end of every block that cannot be predicted. So several streams go side by side, as lanes,
 * and where each is in its blocks is a state in a table, which needs no branch.
 *
 * Each kernel has a plain C reference, and every other tier gives the same bits. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

enum {
    FL_LANES = 3, /* as many as the registers hold */
    FL_MEASURING_LANES = 4,
    FL_BLOCK_SIZE = 64,
    FL_MOST_BLOCKS_IN_UNIT = 10, /* a unit is the standard's MCU */
    FL_MOST_TABLES = 9,          /* one for each code, and one of pairs for each AC code */
    FL_LOOKUP_BITS = 11,
    FL_LONGEST_QUICK_SYMBOL = 14, /* so that four fit in one load */
    FL_SLOW = 0x80, /* in the bits of any other; alone if its code is too long for the table */
    FL_STATES_IN_BLOCK = 128,
    FL_END_OF_BLOCK = 64, /* as an advance */
    /* A lane may go this far past where it is to stop. */
    FL_OVERRUN_BLOCKS = 3,
    FL_OVERRUN_BYTES = 48,
};

/* The code and the value's bits, read as one number, plus the bias, are the value. So a symbol
 * stands for a code and the value's first bit, which is its sign. */
typedef struct fl_symbol {
    uint8_t bits; /* of code and value */
    uint8_t advance;
    uint16_t bias;
} fl_symbol;

/* What a symbol leads to. Its advance, plus the `next` of the state before, finds this. */
typedef struct fl_scan_state {
    uint32_t table; /* for the next symbol: where it starts in `symbols` */
    uint16_t next;
    uint8_t place; /* of the value in its block */
    uint8_t step;  /* what to add to the lane's `out`; 0 unless the block is over */
} fl_scan_state;

/* A whole code, for the symbols that are not quick. */
typedef struct fl_long_codes {
    const uint8_t *symbols;
    bool is_dc;
    /* By length: the first code that is too large, and what to add to a code to find its symbol. */
    int32_t end[17], offset[17];
} fl_long_codes;

typedef struct fl_huffman {
    fl_scan_state states[FL_MOST_BLOCKS_IN_UNIT * FL_STATES_IN_BLOCK];
    fl_symbol symbols[FL_MOST_TABLES << FL_LOOKUP_BITS];
    fl_long_codes codes[FL_MOST_TABLES];
    const uint8_t *bytes; /* without stuffing */
} fl_huffman;

typedef struct fl_lane {
    uint32_t position, stop; /* in bits */
    size_t state;
    uint8_t *out, *end;
} fl_lane;

/* Set in the start of a block that holds a code which is not in its table. */
#define FL_BAD_BLOCK (UINT32_C(1) << 31)

/* A block's coefficients are transposed, so that the transform need transpose only once. */
typedef struct fl_quantiser {
    _Alignas(32) int16_t steps[FL_BLOCK_SIZE]; /* times 16 */
} fl_quantiser;

/* Blocks that lie side by side in a plane. */
typedef struct fl_block_row {
    const int16_t *first;
    size_t count, to_partner, to_next_pair;
} fl_block_row;

static inline const int16_t *fl_block_at(const fl_block_row *row, size_t index) {
    return row->first + index / 2 * row->to_next_pair + index % 2 * row->to_partner;
}

typedef struct fl_jpeg_kernels {
    /* Copies the bytes before the first 0xff, and returns how many. It may copy more, up to `size`.
     */
    size_t (*copy_plain_bytes)(uint8_t *out, const uint8_t *in, size_t size);
    /* Each goes on until some lane has reached its `stop` or its `end`. This one writes where each
     * block ends, as a uint32_t, after where the first starts ... */
    void (*measure_blocks)(const fl_huffman *huffman, fl_lane lanes[FL_MEASURING_LANES]);
    /* ... and this the int16_t coefficients, to zeroed blocks, with differences for DC. */
    void (*decode_blocks)(const fl_huffman *huffman, fl_lane lanes[FL_LANES]);
    /* Each block becomes 8 / shrink rows of as many levels, for a shrink of 1, 2 or 4. */
    void (*transform_blocks)(uint8_t *out, size_t stride, const fl_block_row *blocks,
                             const fl_quantiser *quantiser, int shrink);
    /* Doubles a row of chroma, which is blended with the nearest other. Both are read from the
     * sample before the first to the one after the last. `count` is a multiple of 16. */
    void (*upsample)(uint8_t *out, const uint8_t *near, const uint8_t *far, size_t count);
} fl_jpeg_kernels;

/* Plain C, overwritten by each of `tiers`. */
fl_jpeg_kernels fl_jpeg_kernels_for(unsigned tiers);
const fl_jpeg_kernels *fl_best_jpeg_kernels(void);

extern const fl_jpeg_kernels fl_jpeg_kernels_plain;
void fl_jpeg_kernels_add_avx2(fl_jpeg_kernels *kernels);
void fl_jpeg_kernels_add_neon(fl_jpeg_kernels *kernels);

/* The next 57 bits at least, at the top. */
static inline uint64_t fl_bits_at(const uint8_t *bytes, uint32_t position) {
    uint64_t word;
    memcpy(&word, bytes + (position >> 3), sizeof word);
    return __builtin_bswap64(word) << (position & 7);
}

fl_symbol fl_make_symbol(const fl_long_codes *codes, uint32_t code, int length, bool is_positive);
/* Any symbol of the table. Its bits are 0 if there is no such code. */
fl_symbol fl_find_symbol(const fl_huffman *huffman, uint32_t table, uint64_t window);

static inline uint16_t fl_symbol_value(fl_symbol symbol, uint64_t window) {
    return (uint16_t)((window >> (-symbol.bits & 63)) + symbol.bias);
}

/* ---- The transform, for the tiers
 *
 * It works in 16 bits, with 6 of fraction and sums that saturate. Each coefficient is first scaled
 * by the cosines of its row and column, which leaves rotations by tangents. All have 15 bits of
 * fraction. */
enum { FL_TAN_1 = 6518, FL_TAN_2 = 13573, FL_TAN_3 = 21895, FL_COS_4 = 23170, FL_DCT_FRACTION = 6 };

extern const int16_t fl_dct_scales[FL_BLOCK_SIZE];
