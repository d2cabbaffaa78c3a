#include "image/annotations/boxes.h"

#include <float.h>
#include <math.h>

#include "image/annotations/geometry.h"
#include "kernels/cast.h"

const char *const fl_box_format_names[FL_BOX_FORMATS] = {
    "XYXY", "XYWH", "CXCYWH", "XYXY_NORMALIZED", "XYWH_NORMALIZED", "CXCYWH_NORMALIZED"};

static fl_box_format in_pixels(fl_box_format format) {
    return (fl_box_format)(format % FL_XYXY_NORMALISED);
}

/* Returns the pixels that the number 1 stands for, along a side of this length. */
static float unit_of(fl_box_format format, int64_t length) {
    return format >= FL_XYXY_NORMALISED ? (float)length : 1;
}

/* Working out an edge from another format may round it to just outside the image. */
static float snap_to_image(float edge, int64_t length) {
    float inside = fminf(fmaxf(edge, 0), (float)length);
    return fabsf(edge - inside) <= 2 * FLT_EPSILON * (float)length ? inside : edge;
}

static fl_box read_box(const float numbers[4], fl_box_format format, const int64_t size[2]) {
    fl_box box = {0};
    for (int axis = 0; axis < 2; axis++) {
        float low = numbers[axis], high = numbers[axis + 2];
        if (in_pixels(format) == FL_CXCYWH)
            low -= high / 2;
        if (in_pixels(format) != FL_XYXY)
            high += low;
        box.low[axis] = low * unit_of(format, size[axis]);
        box.high[axis] = high * unit_of(format, size[axis]);
        if (format != FL_XYXY) {
            box.low[axis] = snap_to_image(box.low[axis], size[axis]);
            box.high[axis] = snap_to_image(box.high[axis], size[axis]);
        }
    }
    return box;
}

void fl_box_write(const fl_box *box, fl_box_format format, const int64_t size[2], float out[4]) {
    for (int axis = 0; axis < 2; axis++) {
        float first = box->low[axis], second = box->high[axis];
        if (in_pixels(format) != FL_XYXY)
            second -= first;
        if (in_pixels(format) == FL_CXCYWH)
            first = (2 * first + second) / 2;
        out[axis] = first / unit_of(format, size[axis]);
        out[axis + 2] = second / unit_of(format, size[axis]);
    }
}

void fl_box_clamp(fl_box *box, const int64_t size[2]) {
    for (int axis = 0; axis < 2; axis++) {
        box->low[axis] = fminf(fmaxf(box->low[axis], 0), (float)size[axis]);
        box->high[axis] = fminf(fmaxf(box->high[axis], 0), (float)size[axis]);
    }
}

/* The result is the smallest upright box that holds the four warped corners. */
static void warp_box(fl_box *box, const fl_move *move) {
    fl_box hull = {{INFINITY, INFINITY}, {-INFINITY, -INFINITY}, box->index};
    for (int corner = 0; corner < 4; corner++) {
        float point[2] = {corner & 1 ? box->high[0] : box->low[0],
                          corner & 2 ? box->high[1] : box->low[1]};
        fl_move_point(move, point);
        for (int axis = 0; axis < 2; axis++) {
            hull.low[axis] = fminf(hull.low[axis], point[axis]);
            hull.high[axis] = fmaxf(hull.high[axis], point[axis]);
        }
    }
    *box = hull;
}

/* An edge that was inside the image stays inside. torchvision lets it round to just outside, and
 * SanitizeBoundingBoxes then drops a sound box. */
static void resize_box(fl_box *box, const fl_move *move) {
    fl_box given = *box;
    fl_move_point(move, box->low);
    fl_move_point(move, box->high);
    for (int axis = 0; axis < 2; axis++)
        if (given.high[axis] <= (float)move->before[axis])
            box->high[axis] = fminf(box->high[axis], (float)move->after[axis]);
}

static void move_box(fl_box *box, const fl_move *move) {
    if (move->kind == FL_MOVE_RESIZE) {
        resize_box(box, move);
        return;
    }
    if (move->kind == FL_MOVE_WARP) {
        warp_box(box, move);
    } else {
        fl_move_point(move, box->low);
        fl_move_point(move, box->high);
    }
    if (move->kind == FL_MOVE_FLIP) {
        float high = box->low[move->flip];
        box->low[move->flip] = box->high[move->flip];
        box->high[move->flip] = high;
    } else {
        fl_box_clamp(box, move->after);
    }
}

static fl_status load(fl_boxes *boxes, const int64_t size[2], fl_error *error) {
    const fl_array *given = &boxes->given;
    int64_t box_bytes = 4 * fl_dtype_size(given->dtype);
    for (int64_t index = 0; index < (int64_t)given->size / box_bytes; index++) {
        float numbers[4];
        bool is_finite =
            fl_cast(numbers, FL_FLOAT32, (const uint8_t *)given->data + index * box_bytes,
                    given->dtype, 4, false) == 4;
        for (int i = 0; is_finite && i < 4; i++)
            is_finite = isfinite(numbers[i]);
        if (!is_finite)
            return FL_FAIL(error, FL_ERROR_DATA, "box %lld has a number that is not finite",
                           (long long)index);
        fl_box box = read_box(numbers, boxes->format, size);
        box.index = index;
        fl_vector_add(&boxes->items, &box, sizeof box);
    }
    boxes->is_loaded = true;
    return fl_vector_check(&boxes->items, error);
}

void fl_canvas_attach_boxes(fl_canvas *canvas, fl_boxes *boxes) {
    boxes->moves.size = boxes->items.size = boxes->moves_applied = 0;
    boxes->is_loaded = false;
    canvas->moves = &boxes->moves;
    canvas->boxes = boxes;
}

fl_status fl_canvas_boxes(const fl_canvas *canvas, fl_vector **out, fl_error *error) {
    fl_boxes *boxes = canvas->boxes;
    if (!boxes)
        return FL_REFUSE(error, "a step needs boxes; name their column with boxes= in transform");
    FL_TRY(fl_vector_check(&boxes->moves, error));
    fl_geometry geometry = fl_canvas_geometry(canvas);
    if (!boxes->is_loaded)
        FL_TRY(load(boxes, geometry.before, error));
    for (; boxes->moves_applied < geometry.move_count; boxes->moves_applied++)
        for (size_t i = 0; i < FL_VECTOR_COUNT(&boxes->items, fl_box); i++)
            move_box((fl_box *)boxes->items.data + i, &geometry.moves[boxes->moves_applied]);
    *out = &boxes->items;
    return FL_OK;
}

void fl_boxes_free(fl_boxes *boxes) {
    fl_vector_free(&boxes->moves);
    fl_vector_free(&boxes->items);
}
