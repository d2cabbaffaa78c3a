/* Makes a stack of instance masks follow an image, when the plan has given the follower their
 * outlines in place of their pixels. Only the objects that remain are drawn. */
#include "image/outlines/pen.h"
#include "steps/annotations/follower.h"

/* What a pen's pixel stands for, if the result's pixels are wider than a byte. */
enum { OUTSIDE, INSIDE, BORDER, MEANINGS };

typedef struct drawing {
    fl_pen pen;
    size_t pixels, pixel_size; /* These describe one mask of the result. */
    uint64_t values[MEANINGS]; /* Each begins with a pixel of the result's dtype. */
    fl_buffer *narrow;         /* The pen's mask, if the result's pixels are wider. */
} drawing;

/* This is inlined, so that `size` is a constant in its loop. */
static inline __attribute__((always_inline)) void widen(const drawing *self, uint8_t *out,
                                                        size_t size) {
    const uint8_t *narrow = self->narrow->data;
    for (size_t i = 0, count = self->pixels; i < count; i++)
        memcpy(out + i * size, &self->values[narrow[i]], size);
}

static fl_status draw_one(drawing *self, fl_bytes outline, uint8_t *out, fl_error *error) {
    if (!self->narrow)
        return fl_pen_draw(&self->pen, outline, *(uint8_t *)&self->values[BORDER], out, error);
    FL_TRY(fl_pen_draw(&self->pen, outline, BORDER, self->narrow->data, error));
    switch (self->pixel_size) {
    case 2: widen(self, out, 2); break;
    case 4: widen(self, out, 4); break;
    default: widen(self, out, 8); break;
    }
    return FL_OK;
}

static fl_status draw_all(drawing *self, const fl_followed_row *row, fl_outlines outlines,
                          fl_error *error) {
    const fl_measurement *measurement = &row->measurement;
    const fl_geometry *geometry = &measurement->geometry;
    bool has_boxes = measurement->objects != FL_NO_OBJECTS;
    if (has_boxes)
        FL_TRY(fl_check_entries(row, outlines.count, error));
    int64_t count = has_boxes ? measurement->box_count : outlines.count;
    int64_t shape[] = {count, geometry->after[FL_DOWN], geometry->after[FL_ACROSS]};
    uint8_t *out;
    FL_TRY(fl_column_reserve(row->out, row->slot, shape, (void **)&out, error));
    if (count == 0)
        return FL_OK;
    self->pixels = (size_t)(shape[1] * shape[2]);
    if (self->pixel_size > 1)
        FL_TRY(fl_buffer_create(row->budget, (int64_t)self->pixels, &self->narrow, error));
    FL_TRY(fl_pen_create(&self->pen, outlines.sheet, geometry, row->budget, error));
    for (int64_t object = 0, kept = 0; kept < count; object++) {
        fl_bytes outline = fl_outlines_next(&outlines);
        if (has_boxes && measurement->boxes[kept].index != object)
            continue;
        FL_TRY(draw_one(self, outline, out, error));
        out += self->pixels * self->pixel_size;
        kept++;
    }
    return FL_OK;
}

fl_status fl_follow_outlines(const fl_followed_row *row, uint64_t fill, fl_error *error) {
    fl_array value = fl_column_get(row->in, row->slot);
    fl_outlines outlines;
    FL_TRY(fl_outlines_open(&outlines, &value, error));
    fl_sheet size = fl_sheet_upright(outlines.sheet);
    FL_TRY(fl_check_mask_size((int64_t[]){size.width, size.height}, &row->measurement.geometry,
                              error));
    fl_dtype dtype = row->out->type.dtype;
    drawing self = {.pixel_size = (size_t)fl_dtype_size(dtype), .values[BORDER] = fill};
    fl_cast(&self.values[INSIDE], dtype, &(double){1}, FL_FLOAT64, 1, true);
    fl_status status = draw_all(&self, row, outlines, error);
    fl_pen_free(&self.pen);
    fl_buffer_release(self.narrow);
    return status;
}
