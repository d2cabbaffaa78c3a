/* Reduces 16-bit samples to 8 bits, and notices when little of the picture survives that.
 *
 * Keeping each sample's high byte suits an image that uses the whole 16-bit range. Depth maps,
 * label maps and the 10 or 12 bits of a sensor use a small part of it, and come out nearly flat. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The colour samples that an image has had so far. Zero this struct before its first use. */
typedef struct fl_sample_census {
    uint64_t seen_values[65536 / 64], seen_levels[256 / 64]; /* A bit for each. */
    int values, levels; /* How many different samples, and how many different high bytes. */
    unsigned highest;
} fl_sample_census;

/* Counts `count` pixels of big-endian 16-bit RGBA, and turns them into 8-bit RGBA in place. */
void fl_reduce_to_8_bits(uint8_t *pixels, size_t count, fl_sample_census *census);
/* Returns a warning if the counted image has lost its content, and otherwise NULL. */
const char *fl_census_warning(const fl_sample_census *census);
