#include "image/outlines/pen.h"

fl_status fl_pen_create(fl_pen *pen, fl_sheet sheet, const fl_geometry *geometry, fl_budget *budget,
                        fl_error *error) {
    *pen = (fl_pen){.sheet = sheet, .budget = budget};
    pen->matrix = fl_matrix_then(fl_sheet_matrix(sheet), fl_geometry_matrix(geometry));
    for (size_t i = 0; i < geometry->move_count; i++)
        pen->repeats_image |= geometry->moves[i].kind == FL_MOVE_PAD &&
                              geometry->moves[i].pad_mode != FL_PAD_CONSTANT;
    return fl_mask_map_create(&pen->map, geometry, budget, error);
}

void fl_pen_free(fl_pen *pen) {
    fl_mask_map_free(&pen->map);
    fl_buffer_release(pen->source);
}

static bool has_runs(fl_bytes outline) {
    for (fl_outline_part part; fl_outline_next_part(&outline, &part);)
        if (part.kind == FL_RUNS)
            return true;
    return false;
}

static fl_status draw_and_move(fl_pen *pen, fl_bytes outline, uint8_t fill, uint8_t *out,
                               fl_error *error) {
    int64_t width = pen->map.before[FL_ACROSS], height = pen->map.before[FL_DOWN];
    if (!pen->source)
        FL_TRY(fl_buffer_create(pen->budget, width * height, &pen->source, error));
    fl_outline_draw(outline, pen->sheet, &(fl_mask_plane){pen->source->data, width, height, width});
    fl_mask_map_apply(&pen->map, (fl_label_plane){out, 1}, (fl_label_plane){pen->source->data, 1},
                      1, &fill);
    return FL_OK;
}

/* ---- Borders. Filling them also removes what a crop cut off before a pad made room for it. */

static void fill_warped_border(const int32_t *restrict offsets, uint8_t fill, uint8_t *restrict out,
                               int64_t pixels) {
    for (int64_t i = 0; i < pixels; i++)
        out[i] = offsets[i] == FL_FILL_PIXEL ? fill : out[i];
}

/* Without a warp, what remains of the image is a rectangle. */
static void fill_straight_border(const fl_mask_map *map, uint8_t fill, uint8_t *out) {
    size_t width = (size_t)map->after[FL_ACROSS], left = 0, right = width;
    while (left < right && map->columns[left] == FL_FILL_PIXEL)
        left++;
    while (left < right && map->columns[right - 1] == FL_FILL_PIXEL)
        right--;
    for (int64_t y = 0; y < map->after[FL_DOWN]; y++, out += width) {
        if (map->rows[y] == FL_FILL_PIXEL) {
            memset(out, fill, width);
        } else if (right - left < width) {
            memset(out, fill, left);
            memset(out + right, fill, width - right);
        }
    }
}

fl_status fl_pen_draw(fl_pen *pen, fl_bytes outline, uint8_t fill, uint8_t *out, fl_error *error) {
    if (pen->repeats_image || has_runs(outline))
        return draw_and_move(pen, outline, fill, out, error);
    int64_t width = pen->map.after[FL_ACROSS], height = pen->map.after[FL_DOWN];
    memset(out, 0, (size_t)(width * height));
    for (fl_outline_part polygon; fl_outline_next_part(&outline, &polygon);)
        fl_fill_polygon(&(fl_mask_plane){out, width, height, width}, &polygon, &pen->matrix);
    if (pen->map.offsets)
        fill_warped_border(pen->map.offsets, fill, out, width * height);
    else
        fill_straight_border(&pen->map, fill, out);
    return FL_OK;
}
