#include "image/outlines/draw.h"

#include <math.h>

#include "base/numbers.h"

fl_matrix fl_sheet_matrix(fl_sheet sheet) {
    double origin[2] = {0, 0}, across[2] = {1, 0}, down[2] = {0, 1};
    fl_sheet_turn(sheet, origin);
    fl_sheet_turn(sheet, across);
    fl_sheet_turn(sheet, down);
    return (fl_matrix){{{across[0] - origin[0], down[0] - origin[0], origin[0]},
                        {across[1] - origin[1], down[1] - origin[1], origin[1]}}};
}

/* Returns the offset in the upright plane of one of the sheet's pixels. */
static int64_t offset_of(const fl_mask_plane *plane, fl_sheet sheet, int64_t x, int64_t y) {
    double middle[2] = {(double)x + 0.5, (double)y + 0.5};
    fl_sheet_turn(sheet, middle);
    return (int64_t)floor(middle[1]) * plane->stride + (int64_t)floor(middle[0]);
}

static void fill_runs(const fl_mask_plane *plane, const fl_outline_part *runs, fl_sheet sheet) {
    int64_t origin = offset_of(plane, sheet, 0, 0);
    int64_t across = offset_of(plane, sheet, 1, 0) - origin;
    int64_t down = offset_of(plane, sheet, 0, 1) - origin;
    int64_t pixel = 0;
    for (int64_t i = FL_FIRST_RUN; i + 1 < runs->count; i += 2) {
        pixel += fl_part_word(runs, i);
        for (int64_t end = pixel + fl_part_word(runs, i + 1); pixel < end;) {
            int64_t top = pixel % sheet.height, length = fl_min(end - pixel, sheet.height - top);
            uint8_t *first = plane->data + (origin + pixel / sheet.height * across + top * down);
            for (int64_t y = 0; y < length; y++)
                first[y * down] = 1;
            pixel += length;
        }
    }
}

void fl_outline_draw(fl_bytes outline, fl_sheet sheet, const fl_mask_plane *plane) {
    for (int64_t y = 0; y < plane->height; y++)
        memset(plane->data + y * plane->stride, 0, (size_t)plane->width);
    fl_matrix map = fl_sheet_matrix(sheet);
    for (fl_outline_part part; fl_outline_next_part(&outline, &part);) {
        if (part.kind == FL_POLYGON)
            fl_fill_polygon(plane, &part, &map);
        else
            fill_runs(plane, &part, sheet);
    }
}
