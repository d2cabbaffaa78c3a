#include "image/render/taps.h"

#include <math.h>
#include <string.h>

#include "base/numbers.h"

enum { WHOLE_WEIGHT = 1 << FL_WEIGHT_BITS };

/* A filter's geometry, measured in the pixels that the codec produces. */
typedef struct footprint {
    fl_filter filter;
    /* The edges of the source span. After shrinking they may fall inside a pixel. */
    double low, high;
    double step;    /* The distance between the centres of two output pixels. */
    double squeeze; /* Converts a distance in pixels to the filter's own units. */
    double radius;
} footprint;

static footprint lay_filter(const fl_axis *axis, fl_filter filter, int shrink) {
    double step = (double)axis->source.length / (double)axis->scaled_length / shrink;
    double width = step > 1 ? step : 1;
    return (footprint){
        .filter = filter,
        .low = (double)axis->source.start / shrink,
        .high = (double)(axis->source.start + axis->source.length) / shrink,
        .step = step,
        .squeeze = 1 / width,
        .radius = (double)filter * width,
    };
}

/* Returns sinc(distance) * sinc(distance / 3). The triple-angle formula saves one of the sines. */
static double lanczos_at(double distance) {
    double angle = distance * (M_PI / 3), sine = sin(angle);
    return angle == 0 ? 1 : sine * sine * (3 - 4 * sine * sine) / (3 * angle * angle);
}

double fl_filter_at(fl_filter filter, double distance) {
    if (filter == FL_FILTER_LANCZOS)
        return distance < 3 ? lanczos_at(distance) : 0;
    if (filter == FL_FILTER_BILINEAR)
        return distance < 1 ? 1 - distance : 0;
    /* Keys' cubic with a = -0.5. */
    if (distance < 1)
        return (1.5 * distance - 2.5) * distance * distance + 1;
    return distance < 2 ? ((2.5 - 0.5 * distance) * distance - 4) * distance + 2 : 0;
}

static double weigh(const footprint *footprint, double centre, int64_t pixel) {
    double left = (double)pixel, right = left + 1;
    double inside = (right < footprint->high ? right : footprint->high) -
                    (left > footprint->low ? left : footprint->low);
    return inside * fl_filter_at(footprint->filter, fabs(left + 0.5 - centre) * footprint->squeeze);
}

static void weigh_result(fl_taps *taps, int64_t result, const footprint *footprint, double centre,
                         double *exact) {
    int64_t first = fl_max((int64_t)(centre - footprint->radius + 0.5), (int64_t)footprint->low);
    int64_t end = (int64_t)(centre + footprint->radius + 0.5);
    while ((double)(end - 1) >= footprint->high)
        end--;
    double total = 0;
    for (int64_t pixel = first; pixel < end; pixel++)
        total += exact[pixel - first] = weigh(footprint, centre, pixel);

    /* Rounding the running sum makes the weights add up exactly, so a flat image stays flat. */
    int16_t *weights = taps->weights + (size_t)result * taps->stride;
    double sum = 0, to_fixed = WHOLE_WEIGHT / total;
    int32_t given = 0, length = 0;
    for (int64_t i = 0; i < end - first; i++) {
        sum += exact[i];
        int32_t due = (int32_t)(sum * to_fixed + WHOLE_WEIGHT + 0.5) - WHOLE_WEIGHT;
        if (length == 0 && due == 0)
            continue;
        weights[length++] = (int16_t)(due - given);
        given = due;
    }
    taps->starts[result] = (int32_t)(end - length);
    while (length > 1 && weights[length - 1] == 0)
        length--;
    taps->lengths[result] = length;
}

static int64_t result_at(const fl_axis *axis, int64_t offset) {
    return axis->window.mirrored ? axis->window.length - 1 - offset : offset;
}

static void weigh_all(fl_taps *taps, const fl_axis *axis, const footprint *footprint,
                      double *exact) {
    for (int64_t offset = 0; offset < taps->count; offset++) {
        double along = ((double)(axis->window.start + offset) + 0.5) * footprint->step;
        double centre = axis->source.mirrored ? footprint->high - along : footprint->low + along;
        weigh_result(taps, result_at(axis, offset), footprint, centre, exact);
    }
}

/* The position is a running sum, as Pillow's is, so that ties fall the same way. */
static void pick_nearest(fl_taps *taps, const fl_axis *axis) {
    double step = (double)axis->source.length / (double)axis->scaled_length;
    double position = step / 2;
    for (int64_t offset = -axis->window.start; offset < taps->count; offset++) {
        int64_t pixel = fl_min((int64_t)position, axis->source.length - 1);
        position += step;
        if (offset < 0)
            continue;
        int64_t result = result_at(axis, offset);
        pixel = axis->source.mirrored ? axis->source.length - 1 - pixel : pixel;
        taps->starts[result] = (int32_t)(axis->source.start + pixel);
        taps->lengths[result] = 1;
        taps->weights[(size_t)result * taps->stride] = WHOLE_WEIGHT;
    }
}

int64_t fl_count_from_first(int32_t *starts, const int32_t *lengths, int64_t count,
                            int64_t *length) {
    int64_t first = INT64_MAX, end = 0;
    for (int64_t i = 0; i < count; i++) {
        first = fl_min(first, starts[i]);
        end = fl_max(end, starts[i] + lengths[i]);
    }
    for (int64_t i = 0; i < count; i++)
        starts[i] -= (int32_t)first;
    *length = end - first;
    return first;
}

static void count_from_first(fl_taps *taps) {
    taps->first = fl_count_from_first(taps->starts, taps->lengths, taps->count, &taps->length);
}

/* The buffer begins with `spare` doubles of scratch space. */
static fl_status allocate(fl_taps *taps, int64_t count, int64_t taps_each, int64_t spare,
                          fl_budget *budget, fl_error *error) {
    int64_t size = spare * 8 + fl_size_product(count, 8 + 2 * taps_each);
    FL_TRY(fl_buffer_create(budget, size, &taps->buffer, error));
    taps->count = count;
    taps->starts = (int32_t *)(taps->buffer->data + spare * 8);
    taps->lengths = taps->starts + count;
    taps->weights = (int16_t *)(taps->lengths + count);
    return FL_OK;
}

fl_status fl_taps_create(fl_taps *taps, const fl_axis *axis, fl_filter filter, int shrink,
                         fl_budget *budget, fl_error *error) {
    footprint footprint = lay_filter(axis, filter, shrink);
    bool nearest = filter == FL_FILTER_NEAREST || axis->source.length == axis->scaled_length;
    int64_t most = nearest ? 1 : (int64_t)(2 * footprint.radius) + 2;
    FL_TRY(allocate(taps, axis->window.length, most, most, budget, error));
    taps->stride = (size_t)most;
    if (nearest)
        pick_nearest(taps, axis);
    else
        weigh_all(taps, axis, &footprint, (double *)taps->buffer->data);
    count_from_first(taps);
    return FL_OK;
}

fl_status fl_taps_subsample(fl_taps *taps, const fl_taps *full, int shift, fl_budget *budget,
                            fl_error *error) {
    taps->stride = (full->stride >> shift) + 2;
    FL_TRY(allocate(taps, full->count, (int64_t)taps->stride, 0, budget, error));
    memset(taps->buffer->data, 0, taps->buffer->size);
    for (size_t i = 0; i < (size_t)full->count; i++) {
        int32_t first = (int32_t)full->first + full->starts[i], start = first >> shift;
        int16_t *weights = taps->weights + i * taps->stride;
        for (int32_t tap = 0; tap < full->lengths[i]; tap++) {
            int32_t at = ((first + tap) >> shift) - start;
            weights[at] = (int16_t)(weights[at] + full->weights[i * full->stride + (size_t)tap]);
            taps->lengths[i] = at + 1;
        }
        taps->starts[i] = start;
    }
    count_from_first(taps);
    return FL_OK;
}

fl_status fl_taps_group(fl_taps *taps, fl_budget *budget, fl_error *error) {
    int64_t longest = 0;
    for (int64_t i = 0; i < taps->count; i++)
        longest = fl_max(longest, taps->lengths[i]);
    int64_t groups = fl_divide_up(longest, FL_TAP_GROUP);
    fl_taps grouped = {.first = taps->first, .length = taps->length, .stride = (size_t)groups};
    FL_TRY(allocate(&grouped, fl_round_up(taps->count, FL_PIXEL_BLOCK), groups * FL_TAP_GROUP, 0,
                    budget, error));
    memset(grouped.buffer->data, 0, grouped.buffer->size);
    for (size_t i = 0; i < (size_t)taps->count; i++) {
        grouped.starts[i] = taps->starts[i];
        for (size_t tap = 0; tap < (size_t)taps->lengths[i]; tap++)
            grouped.weights[fl_weight_index(i, tap, grouped.stride)] =
                taps->weights[i * taps->stride + tap];
    }
    fl_buffer_release(taps->buffer);
    *taps = grouped;
    return FL_OK;
}

/* Returns where the window of a group of output pixels starts, or -1 if stretch_across cannot make
 * the group. The window lies inside the row. */
static int32_t place_window(const fl_taps *taps, int64_t first) {
    int64_t start = taps->length - FL_STRETCH_WINDOW, end = 0;
    for (int64_t i = first; i < fl_min(first + FL_STRETCH_GROUP, taps->count); i++) {
        if (taps->lengths[i] > 2)
            return -1;
        start = fl_min(start, taps->starts[i]);
        end = fl_max(end, taps->starts[i] + taps->lengths[i]);
    }
    return start >= 0 && end - start <= FL_STRETCH_WINDOW ? (int32_t)start : -1;
}

static bool can_stretch(const fl_taps *taps) {
    for (int64_t first = 0; first < taps->count; first += FL_STRETCH_GROUP)
        if (place_window(taps, first) < 0)
            return false;
    return true;
}

static void fill_blocks(fl_stretch_block *blocks, const fl_taps *taps) {
    for (size_t i = 0; i < (size_t)taps->count; i++) {
        fl_stretch_block *block = &blocks[i / FL_STRETCH_BLOCK];
        size_t x = i % FL_STRETCH_BLOCK;
        int32_t *window = &block->windows[x / FL_STRETCH_GROUP];
        if (x % FL_STRETCH_GROUP == 0)
            *window = place_window(taps, (int64_t)i);
        block->pairs[x][0] = (uint8_t)(taps->starts[i] - *window);
        block->pairs[x][1] = (uint8_t)(block->pairs[x][0] + taps->lengths[i] - 1);
        if (taps->lengths[i] == 2)
            block->weights[x] = taps->weights[i * taps->stride + 1];
    }
}

fl_status fl_taps_arrange_for_plane(fl_taps *taps, fl_budget *budget, fl_error *error) {
    if (!can_stretch(taps))
        return fl_taps_group(taps, budget, error);
    int64_t blocks = fl_divide_up(taps->count, FL_STRETCH_BLOCK);
    fl_taps arranged = {
        .count = blocks * FL_STRETCH_BLOCK, .first = taps->first, .length = taps->length};
    FL_TRY(fl_buffer_create(budget, blocks * (int64_t)sizeof(fl_stretch_block), &arranged.buffer,
                            error));
    arranged.blocks = memset(arranged.buffer->data, 0, arranged.buffer->size);
    fill_blocks(arranged.blocks, taps);
    fl_buffer_release(taps->buffer);
    *taps = arranged;
    return FL_OK;
}
