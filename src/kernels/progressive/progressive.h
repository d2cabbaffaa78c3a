/* The kernels that decode the AC scans of a progressive JPEG.
 *
 * An AC scan holds one "band" of each block of one component, which is a range of coefficients in
 * zigzag order. The band's first scan gives the high bits of those coefficients. Each refining scan
 * then adds one bit. Its symbols count only the coefficients that are still zero, and make some of
 * them nonzero. After each symbol comes a "correction" bit for every nonzero coefficient that the
 * symbol passed over. In both kinds of scan, one symbol can end a whole "run" of blocks.
 *
 * As in kernels/jpeg/jpeg.h, several lanes are interleaved, and the end of a block needs no branch.
 * A refining scan takes three kernels, so that its Huffman loop never visits a nonzero coefficient.
 * None of them uses PDEP, which Arm lacks and which is very slow before AMD's Zen 3. */
#pragma once

#include "kernels/jpeg/jpeg.h"

enum {
    FL_BAND_LANES = 4,
    FL_BAND_LOOKUP_BITS = 10,
    /* A "quick" symbol of a first scan has at most this many bits, so three fit in one load. */
    FL_LONGEST_QUICK_FIRST = 19,
    FL_LONGEST_SKIP = 15, /* No symbol skips more zeros than this, unless it ends the band. */
    /* The `skip` of a symbol that ends the band. It leads to the last entry of `zeros`. */
    FL_END_OF_ZEROS = FL_BLOCK_SIZE + FL_LONGEST_SKIP,
    FL_NO_SUCH_ZERO = 255, /* Fills the 16 entries of `zeros` that follow the real ones. */
    FL_BAND_STATES = FL_END_OF_ZEROS + FL_BLOCK_SIZE + 1,
    FL_BAD_STEP = 1 << 30, /* In a first scan, the step after a coefficient beyond the band. */
};

/* A block that is being decoded. The fields after the first are scratch space for refining. */
typedef struct fl_band_block {
    _Alignas(32) int16_t coefficients[FL_BLOCK_SIZE]; /* In zigzag order. */
    /* The place of each zero in the band. Entry i has `zeros[i] - i - first` nonzero coefficients
     * of the band before it. That also holds for FL_END_OF_ZEROS, which has them all before it. */
    uint8_t zeros[FL_END_OF_ZEROS + 1];
    uint64_t nonzero;     /* Bit i is set if coefficient i is in the band and was not zero. */
    uint64_t corrections; /* A bit for each bit of `nonzero`. The last coefficient's is lowest. */
} fl_band_block;

/* An entry of a look-up table. `bits` is the length of the code and of the number that follows the
 * code. As in kernels/jpeg/jpeg.h, it has the flag FL_SLOW unless the symbol is quick, and holds
 * only the flag if the entry does not describe the symbol. */
typedef struct fl_band_symbol {
    uint8_t bits;
    uint8_t skip; /* The zeros before the symbol's coefficient. */
    union {
        /* In a first scan, reading the symbol's bits and adding `bias` gives its number. The
         * coefficient is the number times `scale`. The number times `step` is the size in bytes of
         * the further blocks that the symbol ends. One of those two factors is 0. */
        struct {
            uint16_t bias, scale, step;
        };
        /* In a refining scan, the index in `zeros` is masked with `keep` before `skip` is added.
         * `run` is the number of further blocks that the symbol ends. If it has any, it is slow. */
        struct {
            uint16_t keep, value, run;
        };
    };
} fl_band_symbol;

/* Everything that the kernels read of one scan. A DC scan has one for each of its components. */
typedef struct fl_band {
    const uint8_t *bytes; /* The unstuffed data, followed by FL_OVERRUN_BYTES bytes of 0xff. */
    uint32_t bit_count;
    uint32_t first, last; /* The band's first and last coefficients. */
    int shift;            /* The lowest bit that the scan gives. */
    bool refines;
    fl_long_codes codes;
    /* These three are indexed by where a symbol leads. In a first scan, that is the number of
     * zeros passed in the block. In a refining scan, it is an entry of the block's `zeros`. */
    uint8_t places[FL_BAND_STATES]; /* The coefficient to write. */
    uint32_t steps[FL_BAND_STATES]; /* The size of a block if the band has ended, or else 0. */
    /* In a first scan, the lane's new `zeros`. In a refining scan, a mask for its new `zeros` and
     * `nonzeros`. Either is 0 if the band has ended. */
    uint32_t next[FL_BAND_STATES];
    fl_band_symbol symbols[1 << FL_BAND_LOOKUP_BITS];
} fl_band;

/* Fills the four tables, once the other fields are set. */
void fl_band_fill_tables(fl_band *band);
/* Returns the symbol at the top of `window`, however long it is. Its `bits` is 0 if it is
 * invalid. */
fl_band_symbol fl_band_find_symbol(const fl_band *band, uint64_t window);

static inline uint16_t fl_band_number(const fl_band_symbol *symbol, uint64_t window) {
    return (uint16_t)((window >> (-symbol->bits & 63)) + symbol->bias);
}

/* A lane's position becomes this if a code is invalid, or if a coefficient is beyond the band. */
#define FL_BAD_POSITION UINT32_MAX

/* To start a lane at a block, set the first four fields and zero the others. */
typedef struct fl_band_lane {
    uint32_t position; /* The bit offset in `bytes`. */
    uint32_t run;      /* How many blocks, from `block` on, have been ended by an earlier symbol. */
    fl_band_block *block, *end;
    /* How many of the block's zeros and nonzero coefficients the lane has passed. A first scan
     * finds only zeros. */
    uint32_t zeros, nonzeros;
} fl_band_lane;

static inline bool fl_band_lane_has_stopped(const fl_band_lane *lane) {
    return lane->block == lane->end || lane->position == FL_BAD_POSITION;
}

/* Runs from 1 to FL_BAND_LANES lanes until any of them stops. None may have stopped already. A
 * lane may begin anywhere in the data, and may end a few bytes after the data. */
typedef void fl_band_kernel(const fl_band *band, fl_band_lane *lanes, size_t count);

typedef struct fl_band_kernels {
    /* Decodes a band's first scan, into blocks whose band is zero. */
    fl_band_kernel *decode_first;
    /* These three decode a refining scan. The first sets `zeros` and `nonzero`. The second adds the
     * new coefficients and gathers `corrections`. The third applies the corrections. */
    void (*list_zeros)(const fl_band *band, fl_band_block *blocks, size_t count);
    fl_band_kernel *decode_refining;
    void (*apply_corrections)(const fl_band *band, fl_band_block *blocks, size_t count);
    /* Takes `count` blocks out of zigzag order. Coefficient i of an output block is coefficient
     * order[i] of its input. `out_step` is in coefficients, and `in_step` is in blocks. */
    void (*reorder_blocks)(int16_t *out, size_t out_step, const fl_band_block *in, size_t in_step,
                           size_t count, const uint8_t order[FL_BLOCK_SIZE]);
} fl_band_kernels;

/* Returns the kernels of the best tier in the mask `tiers`. */
fl_band_kernels fl_band_kernels_for(unsigned tiers);

extern const fl_band_kernels fl_band_kernels_plain, fl_band_kernels_avx2, fl_band_kernels_neon;
void fl_band_kernels_add_sse2(fl_band_kernels *kernels);

/* Returns a mask with a bit for each coefficient from `first` to `last`. */
static inline uint64_t fl_band_mask(uint32_t first, uint32_t last) {
    return UINT64_MAX << first & UINT64_MAX >> (FL_BLOCK_SIZE - 1 - last);
}
