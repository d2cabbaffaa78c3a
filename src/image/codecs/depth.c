#include "image/codecs/depth.h"

#include <stddef.h>

/* Sets a bit, and returns true if it was clear. */
static bool is_new(uint64_t *bits, unsigned index) {
    uint64_t bit = UINT64_C(1) << index % 64, before = bits[index / 64];
    bits[index / 64] |= bit;
    return !(before & bit);
}

void fl_census_count(fl_sample_census *census, unsigned value) {
    if (!is_new(census->seen_values, value))
        return;
    census->values++;
    census->levels += is_new(census->seen_levels, value >> 8);
    census->highest = value > census->highest ? value : census->highest;
}

#define ADVICE "; keep its values with DecodeImage(dtype=\"uint16\"), or scale them up to 65535"

const char *fl_census_warning(const fl_sample_census *census) {
    if (census->highest > 0 && census->highest < 256)
        return "this 16-bit image turns black when it is cut to 8 bits, because its values are all "
               "under 256" ADVICE;
    /* Having few levels is not enough, because a drawing has few too. The warning also needs a
     * third of the 16-bit values to merge with others. */
    if (!fl_census_is_sound(census) && census->values > 0 &&
        3 * census->levels <= 2 * census->values)
        return "this 16-bit image loses most of its detail when it is cut to 8 bits, because it "
               "uses only a small part of the range" ADVICE;
    return NULL;
}
