#include "image/canvas/warp.h"

#include <math.h>
#include <string.h>

#include "base/numbers.h"
#include "kernels/augment.h"

/* Beyond this, a float has too few bits for the fractions of a pixel. */
enum { LONGEST_SIDE = 16384 };

/* Maps (x, y, 1) to a new (x, y). Both points are measured from the middle of the image. */
typedef struct matrix {
    double rows[2][3];
} matrix;

static double radians(double degrees) { return degrees * M_PI / 180; }

/* Returns the map from the source to the result. About `centre`, it shears horizontally and then
 * vertically, and then rotates and scales. Last, it translates. */
static matrix forwards(const fl_affine *affine, const double centre[2]) {
    double cosine = affine->scale * cos(radians(affine->angle));
    double sine = affine->scale * sin(radians(affine->angle));
    double across = -tan(radians(affine->shear[0])), down = -tan(radians(affine->shear[1]));
    double shear[2][2] = {{1, across}, {down, across * down + 1}};
    matrix made;
    for (int i = 0; i < 2; i++) {
        made.rows[0][i] = cosine * shear[0][i] - sine * shear[1][i];
        made.rows[1][i] = sine * shear[0][i] + cosine * shear[1][i];
    }
    for (int i = 0; i < 2; i++)
        made.rows[i][2] = centre[i] + affine->shift[i] - made.rows[i][0] * centre[0] -
                          made.rows[i][1] * centre[1];
    return made;
}

static matrix invert(const matrix *given) {
    const double (*m)[3] = given->rows;
    double determinant = m[0][0] * m[1][1] - m[0][1] * m[1][0];
    matrix made = {{{m[1][1] / determinant, -m[0][1] / determinant},
                    {-m[1][0] / determinant, m[0][0] / determinant}}};
    for (int i = 0; i < 2; i++)
        made.rows[i][2] = -made.rows[i][0] * m[0][2] - made.rows[i][1] * m[1][2];
    return made;
}

/* Returns how many whole pixels the transformed corners span along `axis`, with a small tolerance
 * for rounding. */
static int64_t expanded(const double row[3], const int64_t sizes[2], int axis) {
    double reach = (fabs(row[0]) * (double)sizes[0] + fabs(row[1]) * (double)sizes[1]) / 2;
    double middle = row[2] + (double)sizes[axis] / 2;
    return (int64_t)(ceil(middle + reach - 1e-4) - floor(middle - reach + 1e-4));
}

static void add_border(uint32_t *out, const fl_raster *raster, const uint8_t fill[FL_PIXEL_BYTES]) {
    size_t width = (size_t)raster->width, height = (size_t)raster->height;
    size_t stride = width + FL_BORDER_PIXELS;
    for (size_t y = 0; y < height + FL_BORDER_PIXELS; y++, out += stride) {
        bool is_inside = y >= 1 && y <= height;
        for (size_t x = 0; x < stride; x += is_inside && x == 0 ? width + 1 : 1)
            memcpy(out + x, fill, FL_PIXEL_BYTES);
        const uint8_t *rows[FL_PIXEL_BYTES];
        for (int i = 0; is_inside && i < FL_PIXEL_BYTES; i++)
            rows[i] = raster->data + ((size_t)(i % raster->channels) * height + y - 1) * width;
        if (is_inside)
            fl_best_kernels()->merge_channels((uint8_t *)(out + 1), rows, width);
    }
}

static void warp_rows(const fl_raster *out, const fl_bordered *in, const matrix *backwards,
                      fl_filter filter, uint32_t *row) {
    const fl_augment_kernels *kernels = fl_best_augment_kernels();
    const double (*m)[3] = backwards->rows;
    size_t width = (size_t)out->width, height = (size_t)out->height;
    for (size_t y = 0; y < height; y++) {
        double left = -((double)width - 1) / 2, top = (double)y - ((double)height - 1) / 2;
        fl_ray ray = {(float)(m[0][0] * left + m[0][1] * top + m[0][2] + (in->width - 1) / 2.0),
                      (float)(m[1][0] * left + m[1][1] * top + m[1][2] + (in->height - 1) / 2.0),
                      (float)m[0][0], (float)m[1][0]};
        (filter == FL_FILTER_NEAREST ? kernels->warp_nearest : kernels->warp_bilinear)(row, in,
                                                                                       &ray, width);
        fl_best_kernels()->split_channels(out->data + y * width, width * height, (uint8_t *)row,
                                          (size_t)out->channels, width);
    }
}

fl_status fl_canvas_warp(fl_canvas *canvas, const fl_affine *affine, const fl_warp_style *style,
                         fl_error *error) {
    int64_t sizes[2] = {fl_canvas_length(canvas, FL_ACROSS), fl_canvas_length(canvas, FL_DOWN)};
    if (fl_max(sizes[0], sizes[1]) > LONGEST_SIDE)
        return FL_FAIL(error, FL_ERROR_DATA,
                       "the image is %lldx%lld, but only sides up to %d can be warped",
                       (long long)sizes[0], (long long)sizes[1], LONGEST_SIDE);
    double centre[2] = {0};
    for (int i = 0; style->has_centre && i < 2; i++)
        centre[i] = style->centre[i] - (double)sizes[i] / 2;
    matrix there = forwards(affine, style->expands ? (double[]){0, 0} : centre),
           back = invert(&there);
    fl_raster raster;
    FL_TRY(fl_canvas_rasterise(canvas, &raster, error));
    int64_t width = style->expands ? expanded(there.rows[0], sizes, 0) : sizes[0];
    int64_t height = style->expands ? expanded(there.rows[1], sizes, 1) : sizes[1];

    int64_t bordered = (sizes[0] + FL_BORDER_PIXELS) * (sizes[1] + FL_BORDER_PIXELS);
    fl_buffer *room, *result;
    FL_TRY(fl_buffer_create(canvas->budget, (bordered + width) * FL_PIXEL_BYTES, &room, error));
    fl_status status = fl_canvas_create_raster(canvas, width, height, &result, error);
    if (status == FL_OK) {
        uint32_t *pixels = (uint32_t *)room->data;
        add_border(pixels, &raster, canvas->is_mask ? canvas->mask_fill : style->fill);
        warp_rows(&(fl_raster){result->data, width, height, raster.channels},
                  &(fl_bordered){pixels, (int32_t)sizes[0], (int32_t)sizes[1]}, &back,
                  canvas->is_mask ? FL_FILTER_NEAREST : style->filter, pixels + bordered);
        fl_canvas_start_from(canvas, result, width, height);
    }
    fl_buffer_release(room);
    return status;
}
