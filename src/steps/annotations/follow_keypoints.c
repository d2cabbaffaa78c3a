/* Keypoints are x and y, and may have a third number for their visibility. Shaped (N, K, 2 or 3),
 * or (N, T, K, 2 or 3) for a clip, they belong to the objects. Without the N they belong to the
 * image or to the clip's frames, and are never dropped.
 *
 * As in COCO, a visibility of 0 marks a point that is not there, and such a point is not moved. A
 * point that leaves the image gets that visibility. */
#include "steps/annotations/follower.h"

enum { VISIBILITY = 2 };

static bool belong_to_objects(const fl_follower *self, const fl_type *type) {
    if (self->objects == FL_NO_OBJECTS || fl_begins_with_frames(self, type))
        return false;
    return type->ndim == 3 || (type->ndim > 3 && self->drops_boxes);
}

static fl_status check_pairs(const fl_follower *self, int64_t points, fl_status failure,
                             fl_error *error) {
    for (size_t i = 0; i < 2 * self->pair_count; i++)
        if (self->pairs[i] < 0 || self->pairs[i] >= points)
            return FL_FAIL(error, failure,
                           "flip_pairs has the index %lld, but there are %lld keypoints",
                           (long long)self->pairs[i], (long long)points);
    return FL_OK;
}

static fl_status bind(const fl_follower *self, fl_type *type, fl_error *error) {
    int64_t numbers = type->ndim >= 2 ? type->shape[type->ndim - 1] : 0;
    if (!fl_dtype_is_number(type->dtype) || (numbers != 2 && numbers != 3 && numbers != FL_UNEVEN))
        return FL_REFUSE(error,
                         "keypoints must be numbers shaped (N, K, 2) or (K, 2), or with 3 in place "
                         "of 2 if they have a visibility, not %s",
                         fl_type_label(type).text);
    if (type->shape[type->ndim - 2] != FL_UNEVEN)
        FL_TRY(check_pairs(self, type->shape[type->ndim - 2], FL_ERROR_ARGUMENT, error));
    FL_TRY(fl_check_objects_are_first(self, type, error));
    fl_type result = {.dtype = FL_FLOAT32, .ndim = type->ndim};
    memcpy(result.shape, type->shape, sizeof result.shape);
    if (self->drops_boxes && belong_to_objects(self, type))
        result.shape[0] = FL_UNEVEN;
    *type = result;
    return FL_OK;
}

static bool is_inside(const float point[2], const int64_t size[2]) {
    return point[0] >= 0 && point[0] < (float)size[0] && point[1] >= 0 && point[1] < (float)size[1];
}

/* torchvision flips a keypoint as the number of a pixel, which takes x to width - 1 - x. */
static void move_keypoint(float *point, bool has_visibility, const fl_geometry *geometry) {
    if (has_visibility && point[VISIBILITY] == 0)
        return;
    for (size_t i = 0; i < geometry->move_count; i++) {
        const fl_move *move = &geometry->moves[i];
        if (move->kind == FL_MOVE_FLIP)
            point[move->flip] = (float)(move->before[move->flip] - 1) - point[move->flip];
        else
            fl_move_point(move, point);
        bool can_leave = move->kind != FL_MOVE_RESIZE && move->kind != FL_MOVE_PAD;
        if (has_visibility && can_leave && !is_inside(point, move->after))
            point[VISIBILITY] = 0;
    }
}

/* A flip in either direction turns a left hand into a right hand. */
static bool is_mirrored(const fl_geometry *geometry) {
    bool mirrored = false;
    for (size_t i = 0; i < geometry->move_count; i++)
        mirrored ^= geometry->moves[i].kind == FL_MOVE_FLIP;
    return mirrored;
}

static void swap_pairs(const fl_follower *self, float *points, int64_t numbers) {
    for (const int64_t *pair = self->pairs; pair < self->pairs + 2 * self->pair_count; pair += 2) {
        for (int64_t i = 0; i < numbers; i++) {
            float first = points[pair[0] * numbers + i];
            points[pair[0] * numbers + i] = points[pair[1] * numbers + i];
            points[pair[1] * numbers + i] = first;
        }
    }
}

static fl_status check_shape(const fl_follower *self, const fl_array *value, fl_error *error) {
    if (!value->data)
        return FL_FAIL(error, FL_ERROR_DATA, "the keypoints are missing");
    if (fl_shape_bytes(FL_UINT8, value->ndim - 1, value->shape) == 0)
        return FL_OK;
    int64_t numbers = value->shape[value->ndim - 1];
    if (numbers != 2 && numbers != 3)
        return FL_FAIL(error, FL_ERROR_DATA, "a keypoint must have 2 or 3 numbers, not %lld",
                       (long long)numbers);
    return check_pairs(self, value->shape[value->ndim - 2], FL_ERROR_DATA, error);
}

static fl_status replay(const fl_follower *self, const fl_followed_row *row, fl_error *error) {
    const fl_measurement *measurement = &row->measurement;
    fl_array value = fl_entries_of(row), result = value;
    FL_TRY(check_shape(self, &value, error));
    bool by_object = belong_to_objects(self, &row->in->type);
    if (by_object) {
        FL_TRY(fl_check_entries(row, value.shape[0], error));
        result.shape[0] = measurement->box_count;
    }
    float *out;
    FL_TRY(fl_column_reserve(row->out, row->slot, result.shape, (void **)&out, error));
    int64_t numbers = value.shape[value.ndim - 1], length = value.shape[value.ndim - 2] * numbers;
    int64_t sets = length > 0 ? fl_shape_bytes(FL_UINT8, value.ndim - 2, result.shape) : 0;
    int64_t frames = by_object ? fl_shape_bytes(FL_UINT8, value.ndim - 3, value.shape + 1) : 1;
    for (int64_t set = 0; set < sets; set++, out += length) {
        int64_t entry = by_object ? measurement->boxes[set / frames].index : set;
        int64_t first = (entry * frames + set % frames) * length;
        if (fl_cast(out, FL_FLOAT32, (uint8_t *)value.data + first * fl_dtype_size(value.dtype),
                    value.dtype, length, false) < length)
            return FL_FAIL(error, FL_ERROR_DATA, "a keypoint has a number that is too large");
        for (int64_t at = 0; at < length; at += numbers)
            move_keypoint(out + at, numbers > VISIBILITY, &measurement->geometry);
        if (is_mirrored(&measurement->geometry))
            swap_pairs(self, out, numbers);
    }
    return FL_OK;
}

const fl_follower_class fl_keypoint_follower = {.bind = bind, .replay = replay};
