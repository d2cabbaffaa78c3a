/* Draws a row's masks, boxes and keypoints on its image, in a colour for each class. */
#include <math.h>
#include <string.h>

#include "cli.h"

enum { CHANNELS = 3 };

colour colour_of_class(int64_t label) {
    /* Steps of the golden ratio keep the hues of neighbouring labels far apart. */
    double hue = 6 * fmod((double)label * 0.6180339887498949, 1);
    colour result;
    for (int channel = 0; channel < CHANNELS; channel++) {
        double distance = fabs(remainder(hue - 2 * channel, 6));
        result.levels[channel] = (uint8_t)lround(255 * fmax(0, fmin(1, 2 - distance)));
    }
    return result;
}

/* A square RGB image, with its channels last. */
typedef struct tile {
    uint8_t *pixels;
    int64_t side;
} tile;

/* Returns the nearest of the lines between the pixels. */
static int64_t nearest_edge(const tile *image, double place) {
    return llround(fmax(0, fmin(place, (double)image->side)));
}

static void fill(const tile *image, double left, double top, double right, double bottom,
                 colour paint) {
    for (int64_t y = nearest_edge(image, top); y < nearest_edge(image, bottom); y++)
        for (int64_t x = nearest_edge(image, left); x < nearest_edge(image, right); x++)
            memcpy(image->pixels + (y * image->side + x) * CHANNELS, paint.levels, CHANNELS);
}

static double line_width(const tile *image) { return ceil((double)image->side / 256); }

static void draw_mask(const tile *image, const uint8_t *mask, colour paint) {
    for (int64_t i = 0; i < image->side * image->side * CHANNELS; i++)
        if (mask[i / CHANNELS])
            image->pixels[i] = (uint8_t)((image->pixels[i] + paint.levels[i % CHANNELS]) / 2);
}

/* The lines lie inside the box. A box that a crop has left empty is not drawn. */
static void draw_box(const tile *image, const float box[4], colour paint) {
    double left = box[0], top = box[1], right = box[2], bottom = box[3], width = line_width(image);
    if (right <= left || bottom <= top)
        return;
    fill(image, left, top, right, top + width, paint);
    fill(image, left, bottom - width, right, bottom, paint);
    fill(image, left, top, left + width, bottom, paint);
    fill(image, right - width, top, right, bottom, paint);
}

static void draw_keypoint(const tile *image, const float point[3], colour paint) {
    double x = point[0], y = point[1], reach = line_width(image) + 0.5;
    if (point[2] <= 0)
        return;
    fill(image, x - reach - 1, y - reach - 1, x + reach + 1, y + reach + 1,
         (colour){{255, 255, 255}});
    fill(image, x - reach, y - reach, x + reach, y + reach, paint);
}

void draw_annotations(const fl_batch *batch, int64_t row) {
    fl_array pixels = value_of(batch, "image", row), labels = value_of(batch, "labels", row);
    fl_array masks = value_of(batch, "masks", row), boxes = value_of(batch, "boxes", row);
    fl_array keypoints = value_of(batch, "keypoints", row);
    tile image = {pixels.data, pixels.shape[0]};
    const int64_t *label = labels.data;
    for (int64_t i = 0; i < masks.shape[0]; i++)
        draw_mask(&image, (const uint8_t *)masks.data + i * image.side * image.side,
                  colour_of_class(label[i]));
    for (int64_t i = 0; i < boxes.shape[0]; i++)
        draw_box(&image, (const float *)boxes.data + i * 4, colour_of_class(label[i]));
    for (int64_t i = 0; i < keypoints.shape[0] * keypoints.shape[1]; i++)
        draw_keypoint(&image, (const float *)keypoints.data + i * 3,
                      colour_of_class(label[i / keypoints.shape[1]]));
}
