/* The source of the kernels in augment.h, which each tier's file includes. So that compilers can
 * vectorise the loops, no loop branches and no pointer in a loop can alias another. */
#pragma once

#include <string.h>

#include "kernels/augment.h"
#include "kernels/kernels.h"

static inline int32_t clamp(int32_t value, int32_t low, int32_t high) {
    value = value < low ? low : value;
    return value > high ? high : value;
}

static inline uint8_t to_level(float value) { return (uint8_t)clamp((int32_t)value, 0, UINT8_MAX); }

static void scale_levels(uint8_t *levels, size_t count, float gain, float offset) {
    for (size_t i = 0; i < count; i++)
        levels[i] = to_level((float)levels[i] * gain + offset);
}

static void fold_levels(uint8_t *levels, size_t count, int threshold, uint8_t mask) {
    uint8_t lowest = (uint8_t)threshold, inversion = threshold > UINT8_MAX ? 0 : UINT8_MAX;
    for (size_t i = 0; i < count; i++)
        levels[i] = (levels[i] ^ (levels[i] >= lowest ? inversion : 0)) & mask;
}

static void lift_dark_levels(uint8_t *levels, size_t count, uint8_t amount) {
    for (size_t i = 0; i < count; i++)
        levels[i] = (uint8_t)(levels[i] + (levels[i] < 128 ? amount : 0));
}

static void find_extremes(const uint8_t *levels, size_t count, uint8_t extremes[2]) {
    uint8_t low = UINT8_MAX, high = 0;
    for (size_t i = 0; i < count; i++) {
        low = levels[i] < low ? levels[i] : low;
        high = levels[i] > high ? levels[i] : high;
    }
    extremes[0] = low;
    extremes[1] = high;
}

static inline int32_t grey_of(float red, float green, float blue) {
    return (int32_t)(red * 0.2989F + green * 0.587F + blue * 0.114F);
}

/* Pillow works in 16-bit fixed point, which floats hold exactly. */
static inline int32_t luma_of(float red, float green, float blue) {
    return (int32_t)(red * 19595 + green * 38470 + blue * 7471 + 0x8000) >> 16;
}

static inline uint64_t sum_pixels(int32_t (*value_of)(float, float, float), const uint8_t *red,
                                  size_t stride, size_t count) {
    enum { PIECE = 1 << 20 }; /* The sum of this many levels fits in 32 bits. */
    uint64_t total = 0;
    for (size_t start = 0; start < count; start += PIECE) {
        int32_t sum = 0;
        for (size_t i = start, end = count - start < PIECE ? count : start + PIECE; i < end; i++)
            sum += value_of(red[i], red[stride + i], red[2 * stride + i]);
        total += (uint64_t)sum;
    }
    return total;
}

static uint64_t sum_greys(const uint8_t *red, size_t stride, size_t count) {
    return sum_pixels(grey_of, red, stride, count);
}

static uint64_t sum_lumas(const uint8_t *red, size_t stride, size_t count) {
    return sum_pixels(luma_of, red, stride, count);
}

static inline void saturate_planes(uint8_t *restrict red, uint8_t *restrict green,
                                   uint8_t *restrict blue, size_t count, float factor) {
    for (size_t i = 0; i < count; i++) {
        float r = red[i], g = green[i], b = blue[i], grey = (float)grey_of(r, g, b) * (1 - factor);
        red[i] = to_level(r * factor + grey);
        green[i] = to_level(g * factor + grey);
        blue[i] = to_level(b * factor + grey);
    }
}

static void saturate(uint8_t *red, size_t stride, size_t count, float factor) {
    saturate_planes(red, red + stride, red + 2 * stride, count, factor);
}

static inline void stretch_from_luma(uint8_t *restrict red, uint8_t *restrict green,
                                     uint8_t *restrict blue, size_t count, float factor) {
    for (size_t i = 0; i < count; i++) {
        float r = red[i], g = green[i], b = blue[i], luma = (float)luma_of(r, g, b);
        red[i] = to_level(luma + (r - luma) * factor);
        green[i] = to_level(luma + (g - luma) * factor);
        blue[i] = to_level(luma + (b - luma) * factor);
    }
}

static void saturate_from_luma(uint8_t *red, size_t stride, size_t count, float factor) {
    stretch_from_luma(red, red + stride, red + 2 * stride, count, factor);
}

static inline int16_t lesser(int16_t a, int16_t b) { return (int16_t)(a < b ? a : b); }
static inline int16_t greater(int16_t a, int16_t b) { return (int16_t)(a > b ? a : b); }

/* Returns how far a channel lies above the lowest channel, for the hue at `place`. The height is
 * `side` within one side of the channel's own corner, and falls to 0 over the next side. */
static inline int16_t height_at(int16_t place, int16_t corner, int16_t side) {
    int16_t distance = greater((int16_t)(place - corner), (int16_t)(corner - place));
    return lesser(greater((int16_t)(2 * side - distance), 0), side);
}

/* A hue is a position on the perimeter of a hexagon, whose side is the highest channel minus the
 * lowest. Returns that position, from minus one side to five sides. */
static inline int16_t place_of(int16_t r, int16_t g, int16_t b, int16_t high, int16_t side) {
    int16_t from_red = (int16_t)(g - b), from_green = (int16_t)(2 * side + b - r);
    int16_t from_blue = (int16_t)(4 * side + r - g);
    return (int16_t)(high == r ? from_red : high == g ? from_green : from_blue);
}

/* A change of hue keeps the highest channel and the lowest. No division is needed, and the
 * arithmetic fits in 16 bits, of which 4 are fractional. */
static inline void shift_planes(uint8_t *restrict red, uint8_t *restrict green,
                                uint8_t *restrict blue, size_t count, int16_t shift) {
    for (size_t i = 0; i < count; i++) {
        int16_t r = (int16_t)(red[i] * 16), g = (int16_t)(green[i] * 16),
                b = (int16_t)(blue[i] * 16);
        int16_t high = greater(r, greater(g, b)), low = lesser(r, lesser(g, b));
        int16_t side = (int16_t)(high - low), turn = (int16_t)(6 * side);
        int16_t place = place_of(r, g, b, high, side);
        place = (int16_t)(place + 2 * (int16_t)((int16_t)(side * 8) * shift >> 16));
        place = (int16_t)(place + (place < 0 ? turn : 0));
        place = (int16_t)(place - (place >= turn ? turn : 0));
        int16_t base = (int16_t)(low + 8);
        red[i] =
            (uint8_t)((int16_t)(base + side - height_at(place, (int16_t)(3 * side), side)) >> 4);
        green[i] = (uint8_t)((int16_t)(base + height_at(place, (int16_t)(2 * side), side)) >> 4);
        blue[i] = (uint8_t)((int16_t)(base + height_at(place, (int16_t)(4 * side), side)) >> 4);
    }
}

static void shift_hue(uint8_t *red, size_t stride, size_t count, int16_t shift) {
    shift_planes(red, red + stride, red + 2 * stride, count, shift);
}

/* Returns a channel that lies `depth` 255ths of `range` below the highest channel. */
static inline uint8_t level_below(int16_t high, float range, int depth) {
    return (uint8_t)(int32_t)((float)high + 0.5f - range * (float)depth * (1.0f / UINT8_MAX));
}

/* Hue and saturation are rounded down to 255ths, so even a shift of 0 changes some pixels. */
static inline void shift_hsv_planes(uint8_t *restrict red, uint8_t *restrict green,
                                    uint8_t *restrict blue, size_t count, uint8_t shift) {
    enum { FULL = UINT8_MAX };
    for (size_t i = 0; i < count; i++) {
        int16_t r = red[i], g = green[i], b = blue[i];
        int16_t high = greater(r, greater(g, b)), side = (int16_t)(high - lesser(r, lesser(g, b)));
        int16_t turn = greater((int16_t)(6 * side), 1), place = place_of(r, g, b, high, side);
        place = (int16_t)(place + (place < 0 ? turn : 0));
        uint8_t hue = (uint8_t)((int32_t)((float)place * FULL / (float)turn) + shift);
        int32_t saturation = (int32_t)((float)side * FULL / (float)greater(high, 1));
        float range = (float)high * (float)saturation * (1.0f / FULL);
        place = (int16_t)(6 * hue);
        red[i] = level_below(high, range, height_at(place, 3 * FULL, FULL));
        green[i] = level_below(high, range, FULL - height_at(place, 2 * FULL, FULL));
        blue[i] = level_below(high, range, FULL - height_at(place, 4 * FULL, FULL));
    }
}

static void shift_hsv_hue(uint8_t *red, size_t stride, size_t count, uint8_t shift) {
    shift_hsv_planes(red, red + stride, red + 2 * stride, count, shift);
}

static void sharpen(uint8_t *restrict out, const uint8_t *restrict in, size_t stride, size_t count,
                    float factor) {
    const uint8_t *above = in - stride - 1, *level = in - 1, *below = in + stride - 1;
    for (size_t i = 0; i < count; i++) {
        uint16_t sum = (uint16_t)(above[i] + above[i + 1] + above[i + 2] + level[i] + 5 * in[i] +
                                  level[i + 2] + below[i] + below[i + 1] + below[i + 2] + 6);
        int32_t blurred = (uint16_t)(sum / 13);
        out[i] = to_level((float)in[i] + (float)(blurred - in[i]) * (1 - factor));
    }
}

static inline float bound(float place, float length) {
    place = place > -1 ? place : -1;
    return place < length ? place : length;
}

/* Rounds half to even, as torch's grid_sample does. Adding the constant makes a float's last bit
 * worth 1. */
static inline int32_t nearest(float value) { return (int32_t)(value + 0x1.8p23F - 0x1.8p23F); }

enum { WARP_PIECE = 64 };

/* Computes WARP_PIECE points of the ray, beginning with point `start`. The coordinates are measured
 * from the border's corner and multiplied by `scale`. */
static inline void follow_ray(int32_t xs[restrict], int32_t ys[restrict], const fl_bordered *in,
                              fl_ray ray, int32_t start, int32_t scale) {
    float width = (float)in->width, height = (float)in->height;
    for (int32_t i = 0; i < WARP_PIECE; i++) {
        float along = (float)(start + i);
        xs[i] = nearest(bound(ray.x + along * ray.step_x, width) * (float)scale) + scale;
        ys[i] = nearest(bound(ray.y + along * ray.step_y, height) * (float)scale) + scale;
    }
}

static void warp_nearest(uint32_t *restrict out, const fl_bordered *in, const fl_ray *ray,
                         size_t pixels) {
    const uint32_t *restrict corner = in->corner;
    int32_t stride = in->width + FL_BORDER_PIXELS, xs[WARP_PIECE], ys[WARP_PIECE];
    for (size_t start = 0; start < pixels; start += WARP_PIECE) {
        follow_ray(xs, ys, in, *ray, (int32_t)start, 1);
        for (size_t i = 0; i < WARP_PIECE; i++)
            xs[i] += ys[i] * stride;
        for (size_t i = 0, count = pixels - start; i < WARP_PIECE && i < count; i++)
            out[start + i] = corner[xs[i]];
    }
}

/* Blends two RGBA pixels, two channels at a time. The second pixel's weight is share / 256. */
static inline uint32_t blend(uint32_t first, uint32_t second, uint32_t share) {
    const uint32_t pair = 0x00ff00ff, halves = 0x00800080;
    uint32_t even = (first & pair) * (256 - share) + (second & pair) * share + halves;
    uint32_t odd = (first >> 8 & pair) * (256 - share) + (second >> 8 & pair) * share + halves;
    return (even >> 8 & pair) | (odd & ~pair);
}

static void warp_bilinear(uint32_t *restrict out, const fl_bordered *in, const fl_ray *ray,
                          size_t pixels) {
    int32_t stride = in->width + FL_BORDER_PIXELS, xs[WARP_PIECE], ys[WARP_PIECE];
    for (size_t start = 0; start < pixels; start += WARP_PIECE) {
        size_t count = pixels - start < WARP_PIECE ? pixels - start : WARP_PIECE;
        follow_ray(xs, ys, in, *ray, (int32_t)start, 256);
        uint32_t upper[WARP_PIECE][2], lower[WARP_PIECE][2];
        for (size_t i = 0; i < count; i++) {
            const uint32_t *first = in->corner + ((ys[i] >> 8) * stride + (xs[i] >> 8));
            memcpy(upper[i], first, sizeof upper[i]);
            memcpy(lower[i], first + stride, sizeof lower[i]);
        }
        for (size_t i = 0; i < count; i++) {
            uint32_t across = (uint32_t)xs[i] & 255, down = (uint32_t)ys[i] & 255;
            out[start + i] = blend(blend(upper[i][0], upper[i][1], across),
                                   blend(lower[i][0], lower[i][1], across), down);
        }
    }
}

static void weigh_four(uint8_t *restrict out, const uint8_t *const rows[4],
                       const int16_t weights[4], size_t count) {
    const uint8_t *a = rows[0], *b = rows[1], *c = rows[2], *d = rows[3];
    for (size_t i = 0; i < count; i++) {
        int32_t sum = a[i] * weights[0] + b[i] * weights[1] + c[i] * weights[2] + d[i] * weights[3];
        out[i] = (uint8_t)clamp(sum >> FL_WEIGHT_BITS, 0, UINT8_MAX);
    }
}

static void mix_levels(uint8_t *restrict out, const uint8_t *first, const uint8_t *second,
                       size_t count, float share) {
    for (size_t i = 0; i < count; i++)
        out[i] = (uint8_t)nearest((float)first[i] * share + (float)second[i] * (1 - share));
}

static void mix_floats(float *restrict out, const float *first, const float *second, size_t count,
                       float share) {
    for (size_t i = 0; i < count; i++)
        out[i] = first[i] * share + second[i] * (1 - share);
}

#define FL_AUGMENT_LOOPS                                                                           \
    {                                                                                              \
        .scale_levels = scale_levels,                                                              \
        .fold_levels = fold_levels,                                                                \
        .lift_dark_levels = lift_dark_levels,                                                      \
        .find_extremes = find_extremes,                                                            \
        .sum_greys = sum_greys,                                                                    \
        .saturate = saturate,                                                                      \
        .sum_lumas = sum_lumas,                                                                    \
        .saturate_from_luma = saturate_from_luma,                                                  \
        .shift_hsv_hue = shift_hsv_hue,                                                            \
        .shift_hue = shift_hue,                                                                    \
        .sharpen = sharpen,                                                                        \
        .warp_nearest = warp_nearest,                                                              \
        .warp_bilinear = warp_bilinear,                                                            \
        .weigh_four = weigh_four,                                                                  \
        .mix_levels = mix_levels,                                                                  \
        .mix_floats = mix_floats,                                                                  \
    }
