#include "image/canvas/lanczos_warp.h"

#include <math.h>
#include <pthread.h>

#include "base/numbers.h"

/* A phase is the fraction of a pixel by which a point lies past the middle of a pixel. */
enum { RADIUS = 3, TAPS = 2 * RADIUS, PHASES = 1024 };

static float weights[PHASES][TAPS];
static pthread_once_t tabulating = PTHREAD_ONCE_INIT;

static void tabulate(void) {
    for (int phase = 0; phase < PHASES; phase++) {
        double exact[TAPS], total = 0, point = RADIUS - 1 + (double)phase / PHASES;
        for (int tap = 0; tap < TAPS; tap++) {
            exact[tap] = fl_filter_at(FL_FILTER_LANCZOS, fabs(tap - point));
            total += exact[tap];
        }
        for (int tap = 0; tap < TAPS; tap++)
            weights[phase][tap] = (float)(exact[tap] / total);
    }
}

/* The pixels that a point reads along one axis. A pixel beyond an edge is the one at that edge. */
typedef struct taps {
    int64_t pixels[TAPS];
    const float *weights;
} taps;

/* Returns false if the coordinate is outside the source. */
static bool find_taps(double coordinate, int64_t length, taps *out) {
    if (isnan(coordinate) || coordinate < 0 || coordinate >= (double)length)
        return false;
    /* This is counted from the middle of pixel -1, so that it is never negative. */
    int64_t position = lrint((coordinate + 0.5) * PHASES);
    out->weights = weights[position % PHASES];
    for (int tap = 0; tap < TAPS; tap++)
        out->pixels[tap] = fl_clamp(position / PHASES - RADIUS + tap, 0, length - 1);
    return true;
}

static uint8_t sample(const fl_raster *in, int plane, const taps *across, const taps *down) {
    float sum = 0.5F;
    for (int y = 0; y < TAPS; y++) {
        const uint8_t *row = in->data + (plane * in->height + down->pixels[y]) * in->width;
        float row_sum = 0;
        for (int x = 0; x < TAPS; x++)
            row_sum += across->weights[x] * (float)row[across->pixels[x]];
        sum += down->weights[y] * row_sum;
    }
    return (uint8_t)fl_clamp((int64_t)sum, 0, UINT8_MAX);
}

static void warp_pixel(const fl_pillow_warp *warp, int64_t x, int64_t y) {
    const fl_raster *in = &warp->in, *out = &warp->out;
    double point[2];
    for (int i = 0; i < 2; i++) {
        const double *row = warp->backwards[i];
        point[i] = row[0] * ((double)x + 0.5) + row[1] * ((double)y + 0.5) + row[2];
    }
    taps across, down;
    bool is_inside = find_taps(point[FL_ACROSS], in->width, &across) &&
                     find_taps(point[FL_DOWN], in->height, &down);
    for (int plane = 0; plane < out->channels; plane++)
        out->data[(plane * out->height + y) * out->width + x] =
            is_inside ? sample(in, plane, &across, &down) : warp->fill[plane];
}

void fl_warp_with_lanczos(const fl_pillow_warp *warp) {
    pthread_once(&tabulating, tabulate);
    for (int64_t y = 0; y < warp->out.height; y++)
        for (int64_t x = 0; x < warp->out.width; x++)
            warp_pixel(warp, x, y);
}
