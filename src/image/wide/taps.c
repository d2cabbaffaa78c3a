#include <math.h>

#include "base/numbers.h"
#include "image/wide/wide.h"

static fl_status allocate(fl_wide_taps *taps, int64_t count, int64_t taps_each, fl_budget *budget,
                          fl_error *error) {
    FL_TRY(
        fl_buffer_create(budget, fl_size_product(count, 8 + 4 * taps_each), &taps->buffer, error));
    int32_t *starts = (int32_t *)taps->buffer->data;
    taps->real = (fl_real_taps){.count = (size_t)count,
                                .stride = (size_t)taps_each,
                                .starts = starts,
                                .lengths = starts + count,
                                .weights = (float *)(starts + 2 * count)};
    return FL_OK;
}

/* The nearest pixels are the same as for 8-bit images. */
static fl_status pick_nearest(fl_wide_taps *taps, const fl_axis *axis, fl_budget *budget,
                              fl_error *error) {
    FL_TRY(allocate(taps, axis->window.length, 1, budget, error));
    fl_taps nearest = {0};
    FL_TRY(fl_taps_create(&nearest, axis, FL_FILTER_NEAREST, 1, budget, error));
    for (size_t i = 0; i < taps->real.count; i++) {
        taps->real.starts[i] = nearest.starts[i];
        taps->real.lengths[i] = 1;
        taps->real.weights[i] = 1;
    }
    taps->first = nearest.first;
    taps->length = nearest.length;
    fl_buffer_release(nearest.buffer);
    return FL_OK;
}

/* Weighs the pixel at `offset` in the window. The weights are in the order of the source as it
 * looked when it was resized, so the sums round as they would if a flip had been done first. */
static void weigh_result(fl_real_taps *taps, const fl_axis *axis, fl_filter filter,
                         int64_t offset) {
    fl_pixel_span source = axis->source;
    double step = (double)source.length / (double)axis->scaled_length, width = fmax(step, 1);
    double centre = ((double)(axis->window.start + offset) + 0.5) * step;
    int64_t first = fl_max((int64_t)(centre - filter * width + 0.5), 0);
    int64_t end = fl_min((int64_t)(centre + filter * width + 0.5), source.length);

    size_t result = (size_t)(axis->window.mirrored ? axis->window.length - 1 - offset : offset);
    float *weights = taps->weights + result * taps->stride;
    double total = 0;
    for (int64_t pixel = first; pixel < end; pixel++) {
        double weight = fl_filter_at(filter, fabs((double)pixel + 0.5 - centre) / width);
        weights[pixel - first] = (float)weight;
        total += weight;
    }
    for (int64_t i = 0; i < end - first; i++)
        weights[i] = (float)(weights[i] / total);
    taps->starts[result] =
        (int32_t)(source.start + (source.mirrored ? source.length - end : first));
    taps->lengths[result] = (int32_t)(end - first);
}

fl_status fl_wide_taps_create(fl_wide_taps *taps, const fl_axis *axis, fl_filter filter,
                              fl_budget *budget, fl_error *error) {
    if (filter == FL_FILTER_NEAREST || axis->source.length == axis->scaled_length)
        return pick_nearest(taps, axis, budget, error);
    double width = fmax((double)axis->source.length / (double)axis->scaled_length, 1);
    FL_TRY(allocate(taps, axis->window.length, (int64_t)(2 * filter * width) + 2, budget, error));
    for (int64_t offset = 0; offset < axis->window.length; offset++)
        weigh_result(&taps->real, axis, filter, offset);
    taps->first = fl_count_from_first(taps->real.starts, taps->real.lengths, axis->window.length,
                                      &taps->length);
    return FL_OK;
}
