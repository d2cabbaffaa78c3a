/* Every filter is treated as four taps in each direction, with weights from a table. In general a
 * pixel of the result therefore reads a square of 16 RGBA pixels. A shift, or a horizontal shear,
 * needs taps in one direction only, and works on the planes as they are. */
#include "image/canvas/pillow_warp.h"

#include <math.h>
#include <pthread.h>
#include <string.h>

#include "base/numbers.h"
#include "kernels/augment.h"

/* Taps reach this many pixels past each edge, where the pixels at the edge are repeated. */
enum { BORDER = FL_TAP_GROUP / 2 };

static fl_phase_table tables[FL_FILTER_BICUBIC + 1];
static pthread_once_t tabulating = PTHREAD_ONCE_INIT;

/* Pillow warps with Keys' cubic for a = -1, although it resizes with a = -0.5. */
static void tabulate(void) {
    enum { WHOLE = 1 << FL_WEIGHT_BITS };
    for (int phase = 0; phase < FL_PHASES; phase++) {
        double past = (double)phase / FL_PHASES, rest = 1 - past;
        double exact[][FL_TAP_GROUP] = {
            [FL_FILTER_NEAREST] = {0, past < 0.5, past >= 0.5, 0},
            [FL_FILTER_BILINEAR] = {0, rest, past, 0},
            [FL_FILTER_BICUBIC] = {-past * rest * rest, rest * (1 + past * rest),
                                   past * (1 + past * rest), -past * past * rest},
        };
        for (size_t filter = 0; filter < FL_COUNT(tables); filter++) {
            int16_t *weights = tables[filter].weights[phase];
            for (int tap = 0; tap < FL_TAP_GROUP; tap++)
                weights[tap] = (int16_t)lrint(exact[filter][tap] * WHOLE);
            /* The weights must add up exactly, so that a flat image stays flat. */
            weights[1] = (int16_t)(WHOLE - weights[0] - weights[2] - weights[3]);
        }
    }
}

/* The part of a row of the result that shows the source. The rest of the row is filled. */
typedef struct covered_part {
    int64_t first, count;
    fl_fixed_ray ray; /* It runs through the source with its border. */
} covered_part;

/* Narrows `range` to the whole numbers i for which start + i * step lies in [0, length). */
static void keep_inside(double range[2], double start, double step, double length) {
    double at_zero = -start / step, at_length = (length - start) / step;
    if (isfinite(at_zero)) {
        range[0] = fmax(range[0], step > 0 ? ceil(at_zero) : floor(at_length) + 1);
        range[1] = fmin(range[1], step > 0 ? ceil(at_length) : floor(at_zero) + 1);
    } else if (isnan(start) || start < 0 || start >= length) {
        range[1] = 0;
    }
}

/* Converts a coordinate of the source to one of a ray, rounded to the nearest phase. The clamp
 * keeps every read inside the border, however badly an extreme map has been rounded. */
static int64_t to_ray(double coordinate, double length) {
    double first_tap = fmin(fmax(coordinate, 0), length) - 1.5 + BORDER;
    return (int64_t)((first_tap + 0.5 / FL_PHASES) * (double)(INT64_C(1) << FL_RAY_BITS));
}

static covered_part trace_row(const fl_pillow_warp *warp, int64_t y) {
    const double (*map)[3] = warp->backwards;
    double lengths[2] = {(double)warp->in.width, (double)warp->in.height};
    double starts[2], range[2] = {0, (double)warp->out.width};
    for (int i = 0; i < 2; i++) {
        starts[i] = map[i][0] * 0.5 + map[i][1] * ((double)y + 0.5) + map[i][2];
        keep_inside(range, starts[i], map[i][0], lengths[i]);
    }
    if (range[0] >= range[1])
        return (covered_part){0};
    covered_part part = {(int64_t)range[0], (int64_t)(range[1] - range[0])};
    for (int i = 0; i < 2; i++) {
        int64_t last = to_ray(starts[i] + (range[1] - 1) * map[i][0], lengths[i]);
        part.ray.start[i] = to_ray(starts[i] + range[0] * map[i][0], lengths[i]);
        part.ray.step[i] = (last - part.ray.start[i]) / fl_max(part.count - 1, 1);
    }
    return part;
}

/* Returns a row of one plane. A row beyond the top or the bottom is the row at that edge. */
static uint8_t *row_of(const fl_raster *raster, int plane, int64_t y) {
    y = fl_clamp(y, 0, raster->height - 1);
    return raster->data + (plane * raster->height + y) * raster->width;
}

/* `line` has BORDER pixels of room on each side of `width` pixels of `size` bytes. */
static void repeat_edges(uint8_t *line, size_t width, size_t size) {
    uint8_t *first = line + BORDER * size, *last = first + (width - 1) * size;
    for (size_t i = 1; i <= BORDER; i++) {
        memcpy(first - i * size, first, size);
        memcpy(last + i * size, last, size);
    }
}

static void fill_around(const fl_pillow_warp *warp, int64_t y, const covered_part *part) {
    int64_t end = part->first + part->count;
    for (int plane = 0; plane < warp->out.channels; plane++) {
        uint8_t *row = row_of(&warp->out, plane, y);
        memset(row, warp->fill[plane], (size_t)part->first);
        memset(row + end, warp->fill[plane], (size_t)(warp->out.width - end));
    }
}

/* ---- Maps that move pixels in one direction */

/* Returns true if the map leaves each pixel's coordinate in this direction as it is. */
static bool keeps(const fl_pillow_warp *warp, fl_direction direction) {
    const double *row = warp->backwards[direction];
    return row[direction] == 1 && row[!direction] == 0 && row[2] == 0;
}

/* Returns true if each row of the result is a shifted row, or a blend of whole rows. */
static bool moves_whole_rows(const fl_pillow_warp *warp) {
    return warp->backwards[0][0] == 1 && warp->backwards[1][0] == 0 &&
           (keeps(warp, FL_ACROSS) || keeps(warp, FL_DOWN));
}

/* `line` is scratch space for one row with its border. */
static void move_row(const fl_pillow_warp *warp, int plane, int64_t y, const covered_part *part,
                     uint8_t *line) {
    fl_direction direction = keeps(warp, FL_ACROSS) ? FL_DOWN : FL_ACROSS;
    int64_t start = part->ray.start[direction], first_tap = start >> FL_RAY_BITS;
    if (direction == FL_ACROSS) {
        memcpy(line + BORDER, row_of(&warp->in, plane, y), (size_t)warp->in.width);
        repeat_edges(line, (size_t)warp->in.width, 1);
    }
    const uint8_t *taps[FL_TAP_GROUP];
    for (int64_t i = 0; i < FL_TAP_GROUP; i++)
        taps[i] = direction == FL_ACROSS ? line + first_tap + i
                                         : row_of(&warp->in, plane, first_tap + i - BORDER);
    fl_best_augment_kernels()->weigh_four(row_of(&warp->out, plane, y) + part->first, taps,
                                          fl_phase_weights(&tables[warp->filter], start),
                                          (size_t)part->count);
}

static void move_rows(const fl_pillow_warp *warp, uint8_t *line) {
    for (int64_t y = 0; y < warp->out.height; y++) {
        covered_part part = trace_row(warp, y);
        fill_around(warp, y, &part);
        for (int plane = 0; part.count > 0 && plane < warp->in.channels; plane++)
            move_row(warp, plane, y, &part, line);
    }
}

/* ---- Any map */

static void interleave_with_border(uint8_t *out, size_t stride, const fl_raster *in) {
    for (int64_t y = -BORDER; y < in->height + BORDER; y++, out += stride) {
        const uint8_t *rows[FL_PIXEL_BYTES];
        for (int i = 0; i < FL_PIXEL_BYTES; i++)
            rows[i] = row_of(in, i % in->channels, y);
        fl_best_kernels()->merge_channels(out + (size_t)BORDER * FL_PIXEL_BYTES, rows,
                                          (size_t)in->width);
        repeat_edges(out, (size_t)in->width, FL_PIXEL_BYTES);
    }
}

/* `row` is scratch space for one RGBA row of the result. */
static void sample_rows(const fl_pillow_warp *warp, const uint8_t *pixels, size_t stride,
                        uint8_t *row) {
    const fl_kernels *kernels = fl_best_kernels();
    const fl_raster *out = &warp->out;
    for (int64_t y = 0; y < out->height; y++) {
        covered_part part = trace_row(warp, y);
        fill_around(warp, y, &part);
        kernels->sample_squares(row, pixels, stride, part.ray, &tables[warp->filter],
                                (size_t)part.count);
        kernels->split_channels(row_of(out, 0, y) + part.first, (size_t)(out->width * out->height),
                                row, (size_t)out->channels, (size_t)part.count);
    }
}

fl_status fl_warp_as_pillow(const fl_pillow_warp *warp, fl_budget *budget, fl_error *error) {
    pthread_once(&tabulating, tabulate);
    int64_t width = BORDER + warp->in.width + BORDER, height = BORDER + warp->in.height + BORDER;
    int64_t bordered = width * height * FL_PIXEL_BYTES;
    bool is_by_rows = moves_whole_rows(warp);
    fl_buffer *room;
    FL_TRY(fl_buffer_create(
        budget, is_by_rows ? width : bordered + warp->out.width * FL_PIXEL_BYTES, &room, error));
    if (is_by_rows) {
        move_rows(warp, room->data);
    } else {
        size_t stride = (size_t)width * FL_PIXEL_BYTES;
        interleave_with_border(room->data, stride, &warp->in);
        sample_rows(warp, room->data, stride, room->data + bordered);
    }
    fl_buffer_release(room);
    return FL_OK;
}
