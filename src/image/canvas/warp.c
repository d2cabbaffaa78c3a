#include "image/canvas/warp.h"

#include <math.h>
#include <string.h>

#include "base/numbers.h"
#include "image/canvas/lanczos_warp.h"
#include "image/canvas/pillow_warp.h"

/* Beyond this, a float has too few bits for the fractions of a pixel. */
enum { LONGEST_SIDE = 16384 };

static double radians(double degrees) { return degrees * M_PI / 180; }

/* Returns the map from the source to the result. About `centre`, it shears horizontally and then
 * vertically, and then rotates and scales. Last, it translates. */
static fl_matrix forwards(const fl_affine *affine, const double centre[2]) {
    double cosine = affine->scale * cos(radians(affine->angle));
    double sine = affine->scale * sin(radians(affine->angle));
    double across = -tan(radians(affine->shear[0])), down = -tan(radians(affine->shear[1]));
    double shear[2][2] = {{1, across}, {down, across * down + 1}};
    fl_matrix made;
    for (int i = 0; i < 2; i++) {
        made.rows[0][i] = cosine * shear[0][i] - sine * shear[1][i];
        made.rows[1][i] = sine * shear[0][i] + cosine * shear[1][i];
    }
    for (int i = 0; i < 2; i++)
        made.rows[i][2] = centre[i] + affine->shift[i] - made.rows[i][0] * centre[0] -
                          made.rows[i][1] * centre[1];
    return made;
}

static fl_matrix invert(const fl_matrix *given) {
    const double (*m)[3] = given->rows;
    double determinant = m[0][0] * m[1][1] - m[0][1] * m[1][0];
    fl_matrix made = {{{m[1][1] / determinant, -m[0][1] / determinant},
                       {-m[1][0] / determinant, m[0][0] / determinant}}};
    for (int i = 0; i < 2; i++)
        made.rows[i][2] = -made.rows[i][0] * m[0][2] - made.rows[i][1] * m[1][2];
    return made;
}

/* Sets one side of the result to the whole pixels that the transformed corners span, with a small
 * tolerance for rounding. */
static void expand(fl_move *move, int axis) {
    const double *row = move->warp.forwards.rows[axis];
    const int64_t *sizes = move->before;
    double reach = (fabs(row[0]) * (double)sizes[0] + fabs(row[1]) * (double)sizes[1]) / 2;
    double middle = row[2] + (double)sizes[axis] / 2;
    move->after[axis] = (int64_t)(ceil(middle + reach - 1e-4) - floor(middle - reach + 1e-4));
    move->warp.middle[axis] = reach;
}

static fl_move plan_warp(const fl_canvas *canvas, const fl_affine *affine,
                         const fl_warp_style *style) {
    fl_move move = {.kind = FL_MOVE_WARP};
    double centre[2] = {0};
    for (int i = 0; i < 2; i++) {
        move.before[i] = move.after[i] = fl_canvas_length(canvas, (fl_direction)i);
        move.warp.middle[i] = (double)move.before[i] / 2;
        if (style->has_centre && !style->expands)
            centre[i] = style->centre[i] - move.warp.middle[i];
    }
    move.warp.forwards = forwards(affine, centre);
    move.warp.backwards = invert(&move.warp.forwards);
    for (int i = 0; style->expands && i < 2; i++)
        expand(&move, i);
    return move;
}

fl_ray fl_warp_ray(const fl_move *move, int64_t y) {
    const double (*m)[3] = move->warp.backwards.rows;
    double left = -((double)move->after[0] - 1) / 2;
    double top = (double)y - ((double)move->after[1] - 1) / 2;
    return (fl_ray){
        (float)(m[0][0] * left + m[0][1] * top + m[0][2] + (double)(move->before[0] - 1) / 2),
        (float)(m[1][0] * left + m[1][1] * top + m[1][2] + (double)(move->before[1] - 1) / 2),
        (float)m[0][0], (float)m[1][0]};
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

static void warp_rows(const fl_raster *out, const fl_bordered *in, const fl_move *move,
                      fl_filter filter, uint32_t *row) {
    const fl_augment_kernels *kernels = fl_best_augment_kernels();
    size_t width = (size_t)out->width, height = (size_t)out->height;
    for (size_t y = 0; y < height; y++) {
        fl_ray ray = fl_warp_ray(move, (int64_t)y);
        (filter == FL_FILTER_NEAREST ? kernels->warp_nearest : kernels->warp_bilinear)(row, in,
                                                                                       &ray, width);
        fl_best_kernels()->split_channels(out->data + y * width, width * height, (uint8_t *)row,
                                          (size_t)out->channels, width);
    }
}

static fl_status sample_as_torch(const fl_raster *out, const fl_raster *in, const fl_move *move,
                                 const fl_warp_style *style, fl_budget *budget, fl_error *error) {
    int64_t bordered = (in->width + FL_BORDER_PIXELS) * (in->height + FL_BORDER_PIXELS);
    fl_buffer *room;
    FL_TRY(fl_buffer_create(budget, (bordered + out->width) * FL_PIXEL_BYTES, &room, error));
    uint32_t *pixels = (uint32_t *)room->data;
    add_border(pixels, in, style->fill);
    warp_rows(out, &(fl_bordered){pixels, (int32_t)in->width, (int32_t)in->height}, move,
              style->filter, pixels + bordered);
    fl_buffer_release(room);
    return FL_OK;
}

static fl_status sample_as_pillow(const fl_raster *out, const fl_raster *in, const fl_move *move,
                                  const fl_warp_style *style, fl_budget *budget, fl_error *error) {
    fl_pillow_warp warp = {.in = *in, .out = *out, .filter = style->filter, .fill = style->fill};
    memcpy(warp.backwards, move->warp.backwards.rows, sizeof warp.backwards);
    /* The move measures from the middle of each image, and Pillow from the top left corner. */
    for (int i = 0; i < 2; i++) {
        double *row = warp.backwards[i];
        /* As in Pillow, this makes the cosine of a quarter turn exactly 0. */
        for (int j = 0; j < 2; j++)
            row[j] = fabs(row[j]) < 1e-15 ? 0 : row[j];
        row[2] +=
            ((double)move->before[i] - row[0] * (double)out->width - row[1] * (double)out->height) /
            2;
    }
    if (style->filter != FL_FILTER_LANCZOS)
        return fl_warp_as_pillow(&warp, budget, error);
    fl_warp_with_lanczos(&warp);
    return FL_OK;
}

static fl_status warp_pixels(fl_canvas *canvas, const fl_move *move, const fl_warp_style *style,
                             fl_error *error) {
    fl_raster in;
    FL_TRY(fl_canvas_rasterise(canvas, &in, error));
    int64_t width = move->after[FL_ACROSS], height = move->after[FL_DOWN];
    fl_buffer *result;
    FL_TRY(fl_canvas_create_raster(canvas, width, height, &result, error));
    fl_raster out = {result->data, width, height, in.channels};
    fl_status status = style->follows_pillow || style->filter > FL_FILTER_BILINEAR
                           ? sample_as_pillow(&out, &in, move, style, canvas->budget, error)
                           : sample_as_torch(&out, &in, move, style, canvas->budget, error);
    fl_canvas_start_from(canvas, result, width, height);
    return status;
}

fl_status fl_canvas_warp(fl_canvas *canvas, const fl_affine *affine, const fl_warp_style *style,
                         fl_error *error) {
    fl_move move = plan_warp(canvas, affine, style);
    if (fl_max(move.before[0], move.before[1]) > LONGEST_SIDE)
        return FL_FAIL(error, FL_ERROR_DATA,
                       "the image is %lldx%lld, but only sides up to %d can be warped",
                       (long long)move.before[0], (long long)move.before[1], LONGEST_SIDE);
    FL_TRY(fl_image_check_size("would be", move.before[0], move.before[1], error));
    FL_TRY(fl_image_check_size("would be", move.after[0], move.after[1], error));
    fl_canvas_record(canvas, move);
    if (!canvas->only_measures)
        return warp_pixels(canvas, &move, style, error);
    fl_canvas_start_from(canvas, NULL, move.after[FL_ACROSS], move.after[FL_DOWN]);
    return FL_OK;
}
