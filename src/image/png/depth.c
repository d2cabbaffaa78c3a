#include "image/png/depth.h"

#include "base/bytes.h"

enum {
    SAMPLES_IN_PIXEL = 4,
    COLOUR_SAMPLES = 3,
    /* An image that keeps more levels than this is sound, so counting can stop. Samples of 14 bits
     * keep no more. */
    FEW_LEVELS = 64,
};

/* Sets a bit, and returns true if it was clear. */
static bool is_new(uint64_t *bits, unsigned index) {
    uint64_t bit = UINT64_C(1) << index % 64, before = bits[index / 64];
    bits[index / 64] |= bit;
    return !(before & bit);
}

static void count_sample(fl_sample_census *census, unsigned value) {
    if (!is_new(census->seen_values, value))
        return;
    census->values++;
    census->levels += is_new(census->seen_levels, value >> 8);
    census->highest = value > census->highest ? value : census->highest;
}

void fl_reduce_to_8_bits(uint8_t *pixels, size_t count, fl_sample_census *census) {
    for (size_t pixel = 0; pixel < count && census->levels <= FEW_LEVELS; pixel++)
        for (size_t channel = 0; channel < COLOUR_SAMPLES; channel++)
            count_sample(census, fl_load_be16(pixels + 2 * (pixel * SAMPLES_IN_PIXEL + channel)));
    for (size_t i = 0; i < count * SAMPLES_IN_PIXEL; i++)
        pixels[i] = pixels[2 * i];
}

#define ADVICE "; scale its values up to 65535, or decode it yourself with map()"

const char *fl_census_warning(const fl_sample_census *census) {
    if (census->highest > 0 && census->highest < 256)
        return "this 16-bit PNG turns black when it is cut to 8 bits, because its values are all "
               "under 256" ADVICE;
    /* A drawing has few levels too, but keeps them apart. Here a third of the values must merge. */
    if (census->levels <= FEW_LEVELS && census->values > 0 &&
        3 * census->levels <= 2 * census->values)
        return "this 16-bit PNG loses most of its detail when it is cut to 8 bits, because it uses "
               "only a small part of the range" ADVICE;
    return NULL;
}
