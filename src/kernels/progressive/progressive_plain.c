#include "kernels/progressive/band_lanes.h"

static void decode_first_plain(const fl_band *band, fl_band_lane *lanes, size_t count) {
    decode_first(band, lanes, count);
}

static void decode_refining_plain(const fl_band *band, fl_band_lane *lanes, size_t count) {
    decode_refining(band, lanes, count);
}

static void list_zeros_plain(const fl_band *band, fl_band_block *blocks, size_t count) {
    for (fl_band_block *block = blocks; block < blocks + count; block++) {
        uint64_t nonzero = 0;
        size_t zeros = 0;
        for (size_t place = band->first, last = band->last; place <= last; place++) {
            bool is_zero = block->coefficients[place] == 0;
            block->zeros[zeros] = (uint8_t)place;
            zeros += is_zero;
            nonzero |= (uint64_t)!is_zero << place;
        }
        memset(block->zeros + zeros, FL_NO_SUCH_ZERO, FL_LONGEST_SKIP + 1);
        block->zeros[FL_END_OF_ZEROS] = (uint8_t)(FL_END_OF_ZEROS + band->last + 1 - zeros);
        block->nonzero = nonzero;
    }
}

/* A correction of 1 moves a coefficient away from zero. */
static void apply_corrections_plain(const fl_band *band, fl_band_block *blocks, size_t count) {
    for (fl_band_block *block = blocks; block < blocks + count; block++) {
        uint64_t corrections = block->corrections;
        for (uint64_t left = block->nonzero; left; corrections >>= 1) {
            int place = 63 - __builtin_clzll(left), change = (int)(corrections & 1) << band->shift;
            int16_t *coefficient = &block->coefficients[place];
            *coefficient = (int16_t)(*coefficient + (*coefficient < 0 ? -change : change));
            left ^= UINT64_C(1) << place;
        }
    }
}

static void reorder_blocks_plain(int16_t *out, size_t out_step, const fl_band_block *in,
                                 size_t in_step, size_t count, const uint8_t order[FL_BLOCK_SIZE]) {
    for (size_t block = 0; block < count; block++)
        for (size_t i = 0; i < FL_BLOCK_SIZE; i++)
            out[block * out_step + i] = in[block * in_step].coefficients[order[i]];
}

const fl_band_kernels fl_band_kernels_plain = {
    .decode_first = decode_first_plain,
    .list_zeros = list_zeros_plain,
    .decode_refining = decode_refining_plain,
    .apply_corrections = apply_corrections_plain,
    .reorder_blocks = reorder_blocks_plain,
};
