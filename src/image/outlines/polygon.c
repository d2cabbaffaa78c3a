/* COCO defines a polygon's pixels on a grid that is five times as fine. Each vertex is rounded to
 * that grid, and each edge is a line of grid points, with one for each step along its longer axis.
 * Wherever a line passes the middle of a column of pixels, the pixels below it change sides.
 *
 * This file finds those crossings directly, without tracing the lines. It marks each crossing in a
 * spare bit of the plane, and then carries the marks downwards. */
#include "image/outlines/polygon.h"

#include <math.h>
#include <stdlib.h>

#include "base/numbers.h"

enum { FINE = 5 };   /* The grid points in a pixel. */
enum { MIDDLE = 2 }; /* A pixel's middle lies between this point of it and the next. */
enum { MARK = 2 };   /* The spare bit. */

typedef struct point {
    int64_t x, y;
} point;

typedef struct crossings {
    const fl_mask_plane *plane;
    point first, last; /* The corners of a box around the crossings so far, in pixels. */
} crossings;

/* A negative number is rounded towards zero, as pycocotools rounds it. */
static int64_t nearest(double number) { return (int64_t)(number + 0.5); }

static int64_t to_grid(double pixels) { return nearest(fmin(fmax(FINE * pixels, -1e9), 1e9)); }

static point vertex_at(const fl_outline_part *polygon, int64_t index, const fl_matrix *map) {
    double x = fl_part_float(polygon, 2 * index), y = fl_part_float(polygon, 2 * index + 1);
    const double (*m)[3] = map->rows;
    return (point){to_grid(m[0][0] * x + m[0][1] * y + m[0][2]),
                   to_grid(m[1][0] * x + m[1][1] * y + m[1][2])};
}

/* Returns the first pixel whose middle lies beyond a grid point, or `length` if there is none. */
static int64_t pixel_after(int64_t grid, int64_t length) {
    return fl_min(fl_divide_up(fl_max(grid - MIDDLE, 0), FINE), length);
}

static void cross(crossings *self, int64_t column, int64_t grid_y) {
    const fl_mask_plane *plane = self->plane;
    int64_t row = pixel_after(grid_y, plane->height);
    if (row < plane->height)
        plane->data[row * plane->stride + column] ^= MARK;
    self->first = (point){fl_min(self->first.x, column), fl_min(self->first.y, row)};
    self->last = (point){fl_max(self->last.x, column), fl_max(self->last.y, row)};
}

/* Returns the shorter coordinate of a line, some steps along its longer axis. */
static int64_t along(int64_t start, double slope, int64_t steps) {
    return nearest((double)start + slope * (double)steps);
}

/* Returns the higher of the two points between which a shallow line goes from `x` to `x + 1`. */
static int64_t find_on_shallow(point left, double slope, int64_t x) {
    return along(left.y, slope, x - left.x + (slope < 0));
}

/* Does the same for a steep line. Rounding can leave the first guess a step out. */
static int64_t find_on_steep(point top, double slope, int64_t x) {
    int64_t steps = (int64_t)(((double)(x - top.x) + 0.5) / slope);
    bool starts_left = slope > 0;
    while ((along(top.x, slope, steps) <= x) != starts_left)
        steps--;
    while ((along(top.x, slope, steps + 1) <= x) == starts_left)
        steps++;
    return top.y + steps;
}

static void cross_edge(crossings *self, point a, point b) {
    int64_t column = pixel_after(fl_min(a.x, b.x), self->plane->width);
    int64_t end = pixel_after(fl_max(a.x, b.x), self->plane->width);
    if (column == end)
        return;
    bool is_shallow = llabs(b.x - a.x) >= llabs(b.y - a.y);
    point start = (is_shallow ? a.x < b.x : a.y < b.y) ? a : b;
    double across = (double)(b.x - a.x), down = (double)(b.y - a.y);
    double slope = is_shallow ? down / across : across / down;
    for (; column < end; column++) {
        int64_t x = FINE * column + MIDDLE;
        cross(self, column,
              is_shallow ? find_on_shallow(start, slope, x) : find_on_steep(start, slope, x));
    }
}

static void carry_marks(uint8_t *restrict row, uint8_t *restrict below, int64_t length) {
    for (int64_t x = 0; x < length; x++) {
        below[x] ^= row[x] & MARK;
        row[x] = row[x] != 0;
    }
}

void fl_fill_polygon(const fl_mask_plane *plane, const fl_outline_part *polygon,
                     const fl_matrix *map) {
    int64_t count = polygon->count / 2;
    if (count == 0)
        return;
    crossings found = {plane, {plane->width, plane->height}, {-1, -1}};
    point previous = vertex_at(polygon, count - 1, map);
    for (int64_t i = 0; i < count; i++) {
        point next = vertex_at(polygon, i, map);
        cross_edge(&found, previous, next);
        previous = next;
    }
    if (found.first.y == plane->height)
        return;
    int64_t length = found.last.x + 1 - found.first.x;
    uint8_t *row = plane->data + found.first.y * plane->stride + found.first.x;
    for (int64_t y = found.first.y; y < fl_min(found.last.y, plane->height - 1); y++) {
        carry_marks(row, row + plane->stride, length);
        row += plane->stride;
    }
    for (int64_t x = 0; x < length; x++)
        row[x] = row[x] != 0;
}
