/* A separable Gaussian blur. Both passes use resize_down, the kernel that makes a weighted sum of
 * rows. For the horizontal pass, the "rows" are one byte apart. */
#include <math.h>
#include <string.h>

#include "base/numbers.h"
#include "image/canvas/colour.h"

enum { MOST_TAPS = FL_LARGEST_BLUR };

typedef struct gaussian {
    int16_t weights[MOST_TAPS];
    int64_t radius; /* This excludes the outer taps whose weights round to zero. */
} gaussian;

static gaussian make_gaussian(int64_t size, double sigma) {
    double exact[MOST_TAPS / 2 + 1], total = -1;
    for (int64_t i = 0; i <= size / 2; i++)
        total += 2 * (exact[i] = exp(-(double)(i * i) / (2 * sigma * sigma)));
    double scale = (1 << FL_WEIGHT_BITS) / total;
    gaussian made = {.radius = fl_max(size / 2, 0)};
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

/* `rows` is scratch space for the plane with its mirrored top and bottom borders. `line` is scratch
 * space for one row with its mirrored left and right borders. */
static void blur_plane(uint8_t *plane, const fl_raster *raster, const gaussian gaussians[2],
                       uint8_t *rows, uint8_t *line) {
    const fl_kernels *kernels = fl_best_kernels();
    int64_t width = raster->width, height = raster->height;
    int64_t across = gaussians[FL_ACROSS].radius, down = gaussians[FL_DOWN].radius;
    for (int64_t y = -down; y < height + down; y++)
        memcpy(rows + (y + down) * width,
               plane + fl_padded_index(y, height, FL_PAD_REFLECT) * width, (size_t)width);
    for (int64_t y = 0; y < height; y++) {
        uint8_t *middle = line + across;
        kernels->resize_down(middle, rows + y * width, (size_t)width, gaussians[FL_DOWN].weights,
                             (size_t)(2 * down + 1), (size_t)width);
        for (int64_t i = 1; i <= across; i++) {
            middle[-i] = middle[i < width ? i : fl_padded_index(-i, width, FL_PAD_REFLECT)];
            middle[width - 1 + i] =
                middle[i < width ? width - 1 - i
                                 : fl_padded_index(width - 1 + i, width, FL_PAD_REFLECT)];
        }
        kernels->resize_down(plane + y * width, line, 1, gaussians[FL_ACROSS].weights,
                             (size_t)(2 * across + 1), (size_t)width);
    }
}

fl_status fl_canvas_blur(fl_canvas *canvas, const int64_t sizes[2], double sigma, fl_error *error) {
    gaussian gaussians[2] = {make_gaussian(sizes[FL_ACROSS], sigma),
                             make_gaussian(sizes[FL_DOWN], sigma)};
    if (canvas->only_measures || gaussians[FL_ACROSS].radius + gaussians[FL_DOWN].radius == 0)
        return FL_OK;
    fl_raster raster;
    FL_TRY(fl_canvas_rasterise(canvas, &raster, error));
    int64_t rows = (raster.height + 2 * gaussians[FL_DOWN].radius) * raster.width;
    fl_buffer *room;
    FL_TRY(fl_buffer_create(canvas->budget, rows + raster.width + MOST_TAPS, &room, error));
    for (int64_t plane = 0; plane < raster.channels; plane++)
        blur_plane(raster.data + plane * raster.width * raster.height, &raster, gaussians,
                   room->data, room->data + rows);
    fl_buffer_release(room);
    return FL_OK;
}
