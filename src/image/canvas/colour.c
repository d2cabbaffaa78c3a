#include "image/canvas/colour.h"

#include <math.h>
#include <string.h>

#include "base/numbers.h"
#include "kernels/augment.h"

enum { LEVELS = 256 };

static size_t plane_size(const fl_raster *raster) {
    return (size_t)(raster->width * raster->height);
}
static size_t colour_planes(const fl_raster *raster) { return raster->channels == 1 ? 1 : 3; }

static double mean_grey(const fl_raster *raster,
                        uint64_t (*sum_greys)(const uint8_t *, size_t, size_t)) {
    size_t size = plane_size(raster);
    uint64_t sum = raster->channels > 1 ? sum_greys(raster->data, size, size) : 0;
    for (size_t i = 0; raster->channels == 1 && i < size; i++)
        sum += raster->data[i];
    return (double)sum / (double)size;
}

/* Multiplies each level's distance from `centre` by `factor`. */
static void scale_about(const fl_raster *raster, double centre, double factor) {
    fl_best_augment_kernels()->scale_levels(raster->data,
                                            colour_planes(raster) * plane_size(raster),
                                            (float)factor, (float)(centre * (1 - factor)));
}

static void stretch_levels(uint8_t *plane, size_t size) {
    uint8_t extremes[2];
    fl_best_augment_kernels()->find_extremes(plane, size, extremes);
    if (extremes[0] == extremes[1])
        return;
    /* The 0.003 keeps a result that should be a whole number from being rounded down. */
    double gain = 255.0 / (extremes[1] - extremes[0]);
    fl_best_augment_kernels()->scale_levels(plane, size, (float)gain,
                                            (float)(0.003 - extremes[0] * gain));
}

/* Equalises the histogram by Pillow's rule, which torchvision follows. Pixels of the highest level
 * that occurs do not count towards the step. */
static void equalize(uint8_t *plane, size_t size) {
    /* With four histograms, neighbouring pixels do not wait on the same counter. */
    uint32_t parts[4][LEVELS] = {0};
    for (size_t i = 0; i < size; i++)
        parts[i % 4][plane[i]]++;
    size_t below[LEVELS], sum = 0, below_highest = 0;
    for (int level = 0; level < LEVELS; level++) {
        below[level] = sum;
        sum += parts[0][level] + parts[1][level] + parts[2][level] + parts[3][level];
        below_highest = sum > below[level] ? below[level] : below_highest;
    }
    size_t step = below_highest / (LEVELS - 1);
    if (step == 0)
        return;
    uint8_t table[LEVELS];
    for (int level = 0; level < LEVELS; level++)
        table[level] = (uint8_t)fl_min((int64_t)((below[level] + step / 2) / step), UINT8_MAX);
    for (size_t i = 0; i < size; i++)
        plane[i] = table[plane[i]];
}

/* The outermost pixels stay as they are. */
static fl_status sharpen(fl_canvas *canvas, const fl_raster *raster, float factor,
                         fl_error *error) {
    size_t size = plane_size(raster), width = (size_t)raster->width;
    fl_buffer *copy;
    FL_TRY(fl_buffer_create(canvas->budget, (int64_t)size, &copy, error));
    for (size_t plane = 0; plane < colour_planes(raster) && width > 2; plane++) {
        uint8_t *levels = raster->data + plane * size;
        memcpy(copy->data, levels, size);
        for (size_t at = width + 1; at + width < size; at += width)
            fl_best_augment_kernels()->sharpen(levels + at, copy->data + at, width, width - 2,
                                               factor);
    }
    fl_buffer_release(copy);
    return FL_OK;
}

fl_adjustment fl_adjustment_of_pillow(fl_adjustment kind) {
    switch (kind) {
    case FL_CONTRAST: return FL_PILLOW_CONTRAST;
    case FL_SATURATION: return FL_PILLOW_SATURATION;
    case FL_HUE: return FL_PILLOW_HUE;
    default: return kind;
    }
}

fl_status fl_canvas_adjust(fl_canvas *canvas, fl_adjustment kind, double amount, fl_error *error) {
    if (canvas->only_measures)
        return FL_OK;
    fl_raster raster;
    FL_TRY(fl_canvas_rasterise(canvas, &raster, error));
    const fl_augment_kernels *kernels = fl_best_augment_kernels();
    uint8_t *data = raster.data;
    size_t size = plane_size(&raster), all = colour_planes(&raster) * size;
    size_t coloured = raster.channels > 1 ? size : 0;
    switch (kind) {
    case FL_BRIGHTNESS: kernels->scale_levels(data, all, (float)amount, 0); break;
    case FL_CONTRAST: scale_about(&raster, mean_grey(&raster, kernels->sum_greys), amount); break;
    case FL_PILLOW_CONTRAST:
        scale_about(&raster, round(mean_grey(&raster, kernels->sum_lumas)), amount);
        break;
    case FL_PILLOW_SATURATION:
        kernels->saturate_from_luma(data, coloured, coloured, (float)amount);
        break;
    case FL_SATURATION: kernels->saturate(data, coloured, coloured, (float)amount); break;
    case FL_HUE:
        kernels->shift_hue(data, coloured, coloured, (int16_t)lrint(amount * FL_HUE_TURN));
        break;
    case FL_PILLOW_HUE:
        kernels->shift_hsv_hue(data, coloured, coloured, (uint8_t)(int)(amount * UINT8_MAX));
        break;
    case FL_SHARPNESS: return sharpen(canvas, &raster, (float)amount, error);
    case FL_POSTERIZE:
        kernels->fold_levels(data, all, LEVELS, (uint8_t)(0xff00 >> (int)amount));
        break;
    case FL_SOLARIZE: kernels->fold_levels(data, all, (int)ceil(amount), UINT8_MAX); break;
    case FL_SOLARIZE_ADD: kernels->lift_dark_levels(data, all, (uint8_t)amount); break;
    case FL_AUTO_CONTRAST:
    case FL_EQUALIZE:
        for (uint8_t *plane = data; plane < data + all; plane += size)
            (kind == FL_EQUALIZE ? equalize : stretch_levels)(plane, size);
    }
    return FL_OK;
}
