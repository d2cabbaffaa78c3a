/* The kernels for the two costly stages of a baseline JPEG: Huffman decoding and the inverse DCT.
 *
 * Decoding one bitstream is a chain of table look-ups, each of which waits for the previous one.
 * The branch at the end of each block also cannot be predicted. The kernels therefore interleave
 * several independent bitstreams, called lanes. A lane's place within its MCU is a state in a
 * table, so the end of a block needs no branch. Most tiers keep a few lanes in ordinary registers.
 * AVX-512 decodes 32 lanes at once, in the elements of a vector.
 *
 * Each kernel has a plain C reference, and every other tier (see kernels.h) gives the same bits. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

enum {
    /* These many lanes of decode_blocks and of measure_blocks fit in ordinary registers. */
    FL_DECODING_LANES = 3,
    FL_MEASURING_LANES = 4,
    FL_VECTOR_LANES = 32, /* These many lanes fit in a vector. decode_blocks takes no more. */
    FL_MOST_LANES = 2 * FL_VECTOR_LANES,
    FL_BLOCK_SIZE = 64, /* The coefficients in an 8x8 block. */
    FL_BLOCK_BYTES = FL_BLOCK_SIZE * sizeof(int16_t),
    FL_MOST_BLOCKS_IN_UNIT = 10, /* A "unit" is the standard's MCU. */
    /* Each of three components may have a DC table, an AC table and a table of AC pairs. */
    FL_MOST_TABLES = 9,
    /* A look-up table is indexed by this many bits of the data. With one more, the tables of a
     * colour image would fill the L1 cache. */
    FL_LOOKUP_BITS = 10,
    FL_LONGEST_CODE = 16,
    /* A "quick" symbol is in the look-up table and has at most this many bits, so that four fit in
     * one load. */
    FL_LONGEST_QUICK_SYMBOL = 14,
    /* This flag is set in the `bits` of every entry that is not quick. If the code is too long for
     * the table, `bits` holds only the flag. */
    FL_SLOW = 0x80,
    FL_STATES_IN_BLOCK = 128, /* A state counts the coefficients done. 64 or more ends the block. */
    FL_END_OF_BLOCK = 64,     /* The `advance` of an end-of-block symbol. */
    /* Past its end, a lane may decode this many blocks, or measure this many. Past its stop, it may
       read this many bytes. */
    FL_OVERRUN_BLOCKS = 3,
    FL_OVERRUN_MEASURED = 8,
    FL_OVERRUN_BYTES = 48,
};

/* An entry of a look-up table. In the data, a Huffman code is followed by the bits of a value.
 * Reading the code and those bits as one number and adding `bias` gives the coefficient. The bias
 * depends on the value's first bit, which is its sign, so each code has two entries. */
typedef struct fl_symbol {
    uint8_t bits;    /* The length of the code plus the length of the value. */
    uint8_t advance; /* The coefficients covered: the run of zeros, plus one. */
    uint16_t bias;
} fl_symbol;

/* A lane's place within its MCU. After a symbol, the index of the new state is the old state's
 * `next` plus the symbol's `advance`. */
typedef struct fl_scan_state {
    uint32_t table; /* Where the look-up table for the next symbol starts in `symbols`. */
    uint16_t next;
    uint8_t place; /* The index in the block of the coefficient that led to this state. */
    uint8_t step;  /* The bytes to add to the lane's `out`. It is 0 unless the block has ended. */
} fl_scan_state;

/* A complete Huffman table in canonical form, for codes that are too long for the look-up table. */
typedef struct fl_long_codes {
    const uint8_t *symbols;
    bool is_dc;
    /* These arrays are indexed by code length. `end` is one past the last code of that length, and
     * `limit` is `end` padded with zeros to 16 bits. Adding `offset` to a code gives its index in
     * `symbols`. */
    int32_t end[FL_LONGEST_CODE + 1], offset[FL_LONGEST_CODE + 1];
    uint32_t limit[FL_LONGEST_CODE + 1];
} fl_long_codes;

enum {
    FL_COMPACT_TABLES = 4,
    FL_COMPACT_SYMBOLS = 384,
    /* Every end-of-block symbol is stored as this, since 0 is a DC difference of zero. */
    FL_COMPACT_END_OF_BLOCK = 0x10,
};

/* A scan's Huffman tables in a form that is small enough to be looked up within vectors. */
typedef struct fl_compact_codes {
    /* Both arrays have an entry for each table and code length. A limit is one past the last code
     * of that length, padded with zeros to 16 bits. Adding the offset to a code gives its index in
     * `symbols`. */
    uint16_t limits[FL_COMPACT_TABLES * FL_LONGEST_CODE],
        offsets[FL_COMPACT_TABLES * FL_LONGEST_CODE];
    uint8_t symbols[FL_COMPACT_SYMBOLS];
    uint8_t places[FL_BLOCK_SIZE]; /* The index in a block of each coefficient, in zigzag order. */
    /* For each block of an MCU: the numbers of its tables, and the block that follows it. */
    uint16_t dc_tables[FL_MOST_BLOCKS_IN_UNIT], ac_tables[FL_MOST_BLOCKS_IN_UNIT],
        following[FL_MOST_BLOCKS_IN_UNIT];
    bool fits; /* If false, the scan has too many tables or symbols, and the rest is not valid. */
} fl_compact_codes;

/* Everything that the Huffman kernels read. image/jpeg/tables.c builds the tables. */
typedef struct fl_huffman {
    fl_scan_state states[FL_MOST_BLOCKS_IN_UNIT * FL_STATES_IN_BLOCK];
    fl_symbol symbols[FL_MOST_TABLES << FL_LOOKUP_BITS];
    fl_long_codes codes[FL_MOST_TABLES];
    fl_compact_codes compact;
    const uint8_t *bytes; /* The entropy-coded data, without byte stuffing or restart markers. */
} fl_huffman;

/* The lanes of a Huffman kernel, with an array for each field so that a vector can load it. */
typedef struct fl_lanes {
    /* The bit offsets in `bytes` of the next symbol, and at which to stop. */
    uint32_t positions[FL_MOST_LANES], stops[FL_MOST_LANES];
    /* The byte offsets in `output` of the current block's output, and at which to stop. */
    uint32_t outs[FL_MOST_LANES], ends[FL_MOST_LANES];
    /* The block of the MCU times FL_STATES_IN_BLOCK, plus its coefficients that are done. */
    uint16_t states[FL_MOST_LANES];
    uint64_t busy;  /* A bit for each lane that has work. The other lanes are left alone. */
    uint32_t spare; /* The offset of a coefficient that decode_blocks may overwrite at any time. */
    uint8_t *output;
} fl_lanes;

/* Starts a lane at `position`, the first bit of an MCU, to write `size` bytes from offset `out`. */
static inline void fl_start_lane(fl_lanes *lanes, size_t lane, uint32_t position, uint32_t stop,
                                 size_t out, size_t size) {
    lanes->positions[lane] = position;
    lanes->stops[lane] = stop;
    lanes->outs[lane] = (uint32_t)out;
    lanes->ends[lane] = (uint32_t)(out + size);
    lanes->states[lane] = 0;
    lanes->busy |= UINT64_C(1) << lane;
}

static inline bool fl_lane_has_stopped(const fl_lanes *lanes, size_t lane) {
    return lanes->positions[lane] >= lanes->stops[lane] || lanes->outs[lane] >= lanes->ends[lane];
}

/* Runs the busy lanes, of which there must be some, until one or more reach their stop or their
 * end. Returns a bit for each of those lanes. How far the other lanes have got depends on the tier.
 */
typedef uint64_t fl_huffman_kernel(const fl_huffman *huffman, fl_lanes *lanes);

/* measure_blocks sets this bit in the start position of a block that holds an invalid code. */
#define FL_BAD_BLOCK (UINT32_C(1) << 31)

/* A quantisation table, transposed. Blocks are stored transposed too, so that the inverse DCT needs
 * only one transposition. */
typedef struct fl_quantiser {
    _Alignas(32) int16_t steps[FL_BLOCK_SIZE]; /* Each step is multiplied by 16. */
} fl_quantiser;

/* A row of `count` blocks that are adjacent in the image, though not always in memory. They are
 * addressed in pairs. `to_partner` is the distance within a pair, and `to_next_pair` is the
 * distance between pairs. Both are in coefficients. */
typedef struct fl_block_row {
    const int16_t *first;
    size_t count, to_partner, to_next_pair;
} fl_block_row;

static inline const int16_t *fl_block_at(const fl_block_row *row, size_t index) {
    return row->first + index / 2 * row->to_next_pair + index % 2 * row->to_partner;
}

typedef struct fl_jpeg_kernels {
    /* Copies the bytes before the first 0xff, and returns how many there are. It may write further
     * bytes to `out`, up to `size` in all. */
    size_t (*copy_plain_bytes)(uint8_t *out, const uint8_t *in, size_t size);
    /* Finds the block boundaries without decoding any coefficient. For each block it writes the bit
     * position of the block's end, as a uint32_t. The uint32_t before a lane's `out` must hold the
     * start of the current block. */
    fl_huffman_kernel *measure_blocks;
    /* Decodes int16_t coefficients into blocks that the caller has zeroed. A DC coefficient is left
     * as the difference that the file stores. */
    fl_huffman_kernel *decode_blocks;
    bool has_vector_lanes; /* If true, those two kernels gain from all the lanes they take. */
    /* Dequantises the blocks and applies the inverse DCT. Each block becomes a square of 8 / shrink
     * levels on a side. `shrink` is 1, 2 or 4. */
    void (*transform_blocks)(uint8_t *out, size_t stride, const fl_block_row *blocks,
                             const fl_quantiser *quantiser, int shrink);
    /* Upsamples `count` chroma samples to twice as many. `near` is the nearest row of chroma, and
     * `far` is the next nearest, which is blended in. Both rows are read from index -1 to index
     * `count`. `count` must be a multiple of 16. */
    void (*upsample)(uint8_t *out, const uint8_t *near, const uint8_t *far, size_t count);
} fl_jpeg_kernels;

/* Returns the plain C kernels, overwritten by those of each tier in the mask `tiers`. */
fl_jpeg_kernels fl_jpeg_kernels_for(unsigned tiers);
const fl_jpeg_kernels *fl_best_jpeg_kernels(void);

extern const fl_jpeg_kernels fl_jpeg_kernels_plain;
void fl_jpeg_kernels_add_sse2(fl_jpeg_kernels *kernels);
void fl_jpeg_kernels_add_avx2(fl_jpeg_kernels *kernels);
void fl_jpeg_kernels_add_avx512(fl_jpeg_kernels *kernels);
void fl_jpeg_kernels_add_neon(fl_jpeg_kernels *kernels);
/* These are shared among the files of the AVX-512 tier, which leaves some calls to AVX2. */
void fl_transform_blocks_avx2(uint8_t *out, size_t stride, const fl_block_row *blocks,
                              const fl_quantiser *quantiser, int shrink);
fl_huffman_kernel fl_measure_blocks_avx2, fl_decode_blocks_avx2;
fl_huffman_kernel fl_measure_blocks_avx512, fl_decode_blocks_avx512;

/* Returns a window whose top bits are the data at bit `position`. At least 57 bits are valid. */
static inline uint64_t fl_bits_at(const uint8_t *bytes, uint32_t position) {
    uint64_t word;
    memcpy(&word, bytes + (position >> 3), sizeof word);
    return __builtin_bswap64(word) << (position & 7);
}

static inline bool fl_ends_block(const fl_long_codes *codes, int symbol) {
    return !codes->is_dc && symbol % 16 == 0 && symbol != 0xf0;
}

/* Returns the entry for a valid code of `length` bits, followed by a value of the given sign. */
static inline fl_symbol fl_make_symbol(const fl_long_codes *codes, uint32_t code, int length,
                                       bool is_positive) {
    int symbol = codes->symbols[(int32_t)code + codes->offset[length]];
    int size = symbol & 15, zeros = symbol >> 4;
    /* The sign cannot be predicted, so it must not cause a branch. */
    uint32_t bias = (uint32_t)!is_positive * (1 - (1U << size)) - (code << size);
    return (fl_symbol){(uint8_t)(length + size),
                       fl_ends_block(codes, symbol) ? FL_END_OF_BLOCK : (uint8_t)(zeros + 1),
                       (uint16_t)bias};
}

/* Returns the symbol at the top of `window`, whether or not it is quick. Its `bits` is 0 if the
 * code is invalid. */
static inline __attribute__((always_inline)) fl_symbol fl_find_symbol(const fl_huffman *huffman,
                                                                      uint32_t table,
                                                                      uint64_t window) {
    fl_symbol symbol = huffman->symbols[table + (window >> (64 - FL_LOOKUP_BITS))];
    symbol.bits &= FL_SLOW - 1;
    if (symbol.bits > 0)
        return symbol;
    const fl_long_codes *codes = &huffman->codes[table >> FL_LOOKUP_BITS];
    /* The length is found by counting, because a search would end in an unpredictable branch. */
    int length = FL_LONGEST_CODE + 1;
    for (int i = FL_LOOKUP_BITS; i <= FL_LONGEST_CODE; i++)
        length -= (uint32_t)(window >> (64 - FL_LONGEST_CODE)) < codes->limit[i];
    if (length > FL_LONGEST_CODE)
        return (fl_symbol){0};
    return fl_make_symbol(codes, (uint32_t)(window >> (64 - length)), length,
                          window >> (63 - length) & 1);
}

static inline uint16_t fl_symbol_value(fl_symbol symbol, uint64_t window) {
    return (uint16_t)((window >> (-symbol.bits & 63)) + symbol.bias);
}

/* ---- The inverse DCT's constants, which the tiers share
 *
 * The transform works on 16-bit values with 6 fractional bits, and its sums saturate. Each
 * coefficient is first scaled by the cosines of its row and column (fl_dct_scales), which leaves
 * only rotations by tangents. The cosines and tangents have 15 fractional bits. */
enum { FL_TAN_1 = 6518, FL_TAN_2 = 13573, FL_TAN_3 = 21895, FL_COS_4 = 23170, FL_DCT_FRACTION = 6 };

extern const int16_t fl_dct_scales[FL_BLOCK_SIZE];
