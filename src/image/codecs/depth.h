/* Notices when little of a 16-bit picture survives being reduced to 8 bits.
 *
 * Keeping each sample's high byte suits an image that uses the whole 16-bit range. Depth maps,
 * label maps and the 10 or 12 bits of a sensor use a small part of it, and come out nearly flat. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* The colour samples that an image has had so far. Zero this struct before its first use. */
typedef struct fl_sample_census {
    uint64_t seen_values[65536 / 64], seen_levels[256 / 64]; /* A bit for each. */
    int values, levels; /* How many different samples, and how many different high bytes. */
    unsigned highest;
} fl_sample_census;

void fl_census_count(fl_sample_census *census, unsigned value);

/* Returns true once the image keeps so many levels that counting can stop. Samples of 14 bits keep
 * no more than 64. */
static inline bool fl_census_is_sound(const fl_sample_census *census) {
    return census->levels > 64;
}

/* Returns a warning if the counted image has lost its content, and otherwise NULL. */
const char *fl_census_warning(const fl_sample_census *census);
