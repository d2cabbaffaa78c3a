/* Copies arrays of different shapes into blocks of one shape, and fills the room that is left. */
#pragma once

#include "feedline.h"

/* How arrays are padded. A zeroed struct pads with zeros, after the values. */
typedef struct fl_filler {
    bool comes_first; /* The padding comes before the values, along every axis. */
    uint8_t item[8];  /* One number of the arrays' dtype. */
} fl_filler;

enum { FL_LEVELS = 256 };

/* Converts uint8 levels to floats, by a table for each channel. */
typedef struct fl_level_lookup {
    const uint8_t *table; /* FL_LEVELS floats of the block's dtype, for each channel in turn. */
    int64_t channels;
    /* The axis of the channels if each has its own plane, or -1 if they alternate. */
    int plane_axis;
} fl_level_lookup;

/* Fills `block`, which has room for an array of `shape`, with `value` and its padding. `value` must
 * be no longer than `shape` along any axis. If it has no data, the whole block is padding. */
void fl_pad_array(void *block, int ndim, const int64_t *shape, const fl_array *value,
                  int64_t item_size, const fl_filler *filler);
/* Like fl_pad_array. If `lookup` is not NULL, `value` is uint8, and is converted on the way. */
void fl_pad_levels(void *block, int ndim, const int64_t *shape, const fl_array *value,
                   int64_t item_size, const fl_filler *filler, const fl_level_lookup *lookup);
/* Like fl_pad_array, for a block of booleans. It writes true where an array of `lengths` would
 * lie, and false in the padding. */
void fl_mark_array(bool *block, int ndim, const int64_t *shape, const int64_t *lengths,
                   bool padding_comes_first);
