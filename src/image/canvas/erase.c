#include "image/canvas/erase.h"

#include <math.h>
#include <pthread.h>

#include "base/hash.h"
#include "base/numbers.h"
#include "kernels/cast.h"

enum { QUANTILE_BITS = 12, QUANTILES = 1 << QUANTILE_BITS, PIECE = 240 };

static float quantiles[QUANTILES];
static pthread_once_t tabulating = PTHREAD_ONCE_INIT;

/* Tabulates the quantiles of the standard normal distribution by Newton's method, so that a random
 * draw costs one look-up. */
static void tabulate(void) {
    double value = 0;
    for (int i = 0; i < QUANTILES / 2; i++) {
        for (int round = 0; round < 8; round++)
            value -= (erf(value / M_SQRT2) / 2 - (i + 0.5) / QUANTILES) * sqrt(2 * M_PI) *
                     exp(value * value / 2);
        quantiles[QUANTILES / 2 + i] = (float)value;
        quantiles[QUANTILES / 2 - 1 - i] = (float)-value;
    }
}

/* Writes `count` values of one channel to `room`, as `dtype`. `count` is at most PIECE. */
static void make_values(double room[PIECE], fl_dtype dtype, const fl_erasure *erasure, int channel,
                        fl_random *random, int64_t count) {
    float values[PIECE];
    uint64_t bits = 0;
    for (int64_t i = 0; i < count; i++, bits >>= QUANTILE_BITS) {
        if (erasure->is_noise && i % 5 == 0)
            bits = fl_random_bits(random);
        values[i] = erasure->is_noise ? quantiles[bits % QUANTILES]
                                      : fl_channel_value(erasure->values, channel);
    }
    fl_cast(room, dtype, values, FL_FLOAT32, count, false);
}

void fl_erase(const fl_erased *image, const fl_erasure *erasure) {
    if (erasure->is_noise)
        pthread_once(&tabulating, tabulate);
    fl_region region = erasure->region;
    fl_random random = {erasure->key};
    int64_t size = fl_dtype_size(image->dtype), step = image->channels_last ? image->channels : 1;
    int64_t to_channel = image->channels_last ? 1 : image->width * image->height;
    for (int channel = 0; channel < image->channels; channel++) {
        double values[PIECE];
        if (!erasure->is_noise)
            make_values(values, image->dtype, erasure, channel, &random, PIECE);
        for (int64_t y = region.y; y < region.y + region.height; y++) {
            for (int64_t x = region.x, count; x < region.x + region.width; x += count) {
                count = fl_min(region.x + region.width - x, PIECE);
                if (erasure->is_noise)
                    make_values(values, image->dtype, erasure, channel, &random, count);
                uint8_t *out = (uint8_t *)image->data +
                               (channel * to_channel + (y * image->width + x) * step) * size;
                for (int64_t i = 0, run = step == 1 ? count : 1; i < count; i += run)
                    memcpy(out + i * step * size, (uint8_t *)values + i * size,
                           (size_t)(run * size));
            }
        }
    }
}
