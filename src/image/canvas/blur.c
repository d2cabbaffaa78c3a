/* Separable blurs. Both passes use resize_down, the kernel that makes a weighted sum of
 * rows. For the horizontal pass, the "rows" are one byte apart. */
#include <math.h>
#include <string.h>

#include "base/numbers.h"
#include "image/canvas/colour.h"

enum { MOST_TAPS = FL_LARGEST_BLUR };

/* The weights of a blur in one direction. */
typedef struct profile {
    int16_t weights[MOST_TAPS];
    int64_t radius; /* This excludes the outer taps whose weights round to zero. */
} profile;

/* `exact` has the weight at each distance from the middle, up to `radius`. The middle gets what the
 * rest leave, so that a flat image stays flat. */
static profile round_weights(const double *exact, int64_t radius) {
    double total = -exact[0];
    for (int64_t i = 0; i <= radius; i++)
        total += 2 * exact[i];
    double scale = (1 << FL_WEIGHT_BITS) / total;
    profile made = {.radius = fl_max(radius, 0)};
    while (made.radius > 0 && exact[made.radius] * scale < 0.5)
        made.radius--;
    int64_t middle = 1 << FL_WEIGHT_BITS;
    for (int64_t i = 1; i <= made.radius; i++) {
        int16_t weight = (int16_t)lrint(exact[i] * scale);
        made.weights[made.radius - i] = made.weights[made.radius + i] = weight;
        middle -= 2 * (int64_t)weight;
    }
    made.weights[made.radius] = (int16_t)middle;
    return made;
}

static profile make_gaussian(int64_t size, double sigma) {
    double exact[MOST_TAPS / 2 + 1] = {1};
    for (int64_t i = 1; i <= size / 2; i++)
        exact[i] = exp(-(double)(i * i) / (2 * sigma * sigma));
    return round_weights(exact, size / 2);
}

/* Returns a box that has this variance. Its two outermost taps have only a part of the others'
 * weight, as in the extended box of Gwosdek et al. (2011). */
static profile make_box(double variance) {
    double inner = floor((sqrt(12 * variance + 1) - 1) / 2), width = 2 * inner + 1;
    double part =
        width * (inner * (inner + 1) - 3 * variance) / (6 * (variance - (inner + 1) * (inner + 1)));
    double exact[MOST_TAPS / 2 + 1] = {1};
    int64_t radius = (int64_t)inner + 1;
    for (int64_t i = 1; i <= radius; i++)
        exact[i] = i < radius ? 1 : part;
    return round_weights(exact, radius);
}

/* `rows` is scratch space for the plane with its top and bottom borders. `line` is scratch
 * space for one row with its left and right borders. */
static void blur_plane(uint8_t *plane, const fl_raster *raster, const profile profiles[2],
                       fl_pad_mode edges, uint8_t *rows, uint8_t *line) {
    const fl_kernels *kernels = fl_best_kernels();
    int64_t width = raster->width, height = raster->height;
    int64_t across = profiles[FL_ACROSS].radius, down = profiles[FL_DOWN].radius;
    for (int64_t y = -down; y < height + down; y++)
        memcpy(rows + (y + down) * width, plane + fl_padded_index(y, height, edges) * width,
               (size_t)width);
    for (int64_t y = 0; y < height; y++) {
        uint8_t *middle = line + across;
        kernels->resize_down(middle, rows + y * width, (size_t)width, profiles[FL_DOWN].weights,
                             (size_t)(2 * down + 1), (size_t)width);
        for (int64_t i = 1; i <= across; i++) {
            /* The usual case avoids the divisions in fl_padded_index. */
            bool is_mirrored = edges == FL_PAD_REFLECT && i < width;
            int64_t inwards = is_mirrored ? i : fl_padded_index(-i, width, edges);
            middle[-i] = middle[inwards];
            middle[width - 1 + i] = middle[width - 1 - inwards];
        }
        kernels->resize_down(plane + y * width, line, 1, profiles[FL_ACROSS].weights,
                             (size_t)(2 * across + 1), (size_t)width);
    }
}

static fl_status blur(fl_canvas *canvas, const profile profiles[2], fl_pad_mode edges,
                      fl_error *error) {
    if (canvas->only_measures || profiles[FL_ACROSS].radius + profiles[FL_DOWN].radius == 0)
        return FL_OK;
    fl_raster raster;
    FL_TRY(fl_canvas_rasterise(canvas, &raster, error));
    int64_t rows = (raster.height + 2 * profiles[FL_DOWN].radius) * raster.width;
    fl_buffer *room;
    FL_TRY(fl_buffer_create(canvas->budget, rows + raster.width + MOST_TAPS, &room, error));
    for (int64_t plane = 0; plane < raster.channels; plane++)
        blur_plane(raster.data + plane * raster.width * raster.height, &raster, profiles, edges,
                   room->data, room->data + rows);
    fl_buffer_release(room);
    return FL_OK;
}

fl_status fl_canvas_blur(fl_canvas *canvas, const int64_t sizes[2], double sigma, fl_error *error) {
    profile profiles[2] = {make_gaussian(sizes[FL_ACROSS], sigma),
                           make_gaussian(sizes[FL_DOWN], sigma)};
    return blur(canvas, profiles, FL_PAD_REFLECT, error);
}

fl_status fl_canvas_box_blur(fl_canvas *canvas, double sigma, fl_error *error) {
    enum { PASSES = 3 };
    /* Each pass rounds, so the passes keep Pillow's order: all the horizontal ones come first. */
    for (int direction = FL_ACROSS; direction <= FL_DOWN; direction++) {
        profile profiles[2];
        profiles[direction] = make_box(sigma * sigma / PASSES);
        profiles[!direction] = make_box(0);
        for (int pass = 0; pass < PASSES; pass++)
            FL_TRY(blur(canvas, profiles, FL_PAD_EDGE, error));
    }
    return FL_OK;
}
