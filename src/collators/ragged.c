#include "collators/ragged.h"

#include <math.h>

#include "base/numbers.h"

typedef struct walk {
    const fl_array *row;
    size_t offset;
    const fl_ragged_target *target;
    int64_t strides[FL_MAX_DIMS]; /* The block's strides, in bytes. */
} walk;

static fl_item next_item(walk *self) {
    fl_item item;
    return fl_nested_next(self->row, &self->offset, &item) ? item : (fl_item){FL_ITEM_NULL};
}

static void measure_list(walk *self, int axis, int ndim, int64_t *shape) {
    fl_item list = next_item(self);
    if (axis == ndim || (list.kind != FL_ITEM_LIST && list.kind != FL_ITEM_NUMBERS))
        return;
    shape[axis] = fl_max(shape[axis], list.count);
    for (int64_t i = 0; list.kind == FL_ITEM_LIST && i < list.count; i++)
        measure_list(self, axis + 1, ndim, shape);
}

void fl_ragged_measure(const fl_array *row, int ndim, int64_t *shape) {
    measure_list(&(walk){.row = row}, 0, ndim, shape);
}

static fl_status place_number(const fl_ragged_target *target, const fl_item *item, int64_t index,
                              uint8_t *out, fl_error *error) {
    if (target->is_mask)
        *out = true;
    else if (item->kind == FL_ITEM_NULL && fl_dtype_is_float(target->dtype))
        fl_cast(out, target->dtype, &(float){NAN}, FL_FLOAT32, 1, false);
    else if (!fl_item_number(item, index, target->dtype, out))
        return FL_FAIL(error, FL_ERROR_DATA,
                       "it has a null or another item that %s cannot hold; fill it in with map(), "
                       "or leave such rows out with filter()",
                       fl_dtype_name(target->dtype));
    return FL_OK;
}

static fl_status check_list(const fl_ragged_target *target, const fl_item *list, int axis,
                            fl_error *error) {
    bool is_last = axis == target->ndim - 1;
    if (list->kind != FL_ITEM_LIST &&
        !(list->kind == FL_ITEM_NUMBERS && (is_last || list->count == 0)))
        return FL_FAIL(error, FL_ERROR_DATA, "it is not %d levels of lists", target->ndim);
    bool is_padded = fl_axes_have(target->padded_axes, axis);
    if (list->count > target->shape[axis] || (!is_padded && list->count < target->shape[axis]))
        return FL_FAIL(error, FL_ERROR_DATA,
                       "a list along axis %d has %lld items, and others have %lld; add that axis "
                       "to axes",
                       axis, (long long)list->count, (long long)target->shape[axis]);
    return FL_OK;
}

static fl_status place_list(walk *self, int axis, uint8_t *out, fl_error *error) {
    const fl_ragged_target *target = self->target;
    fl_item list = next_item(self);
    if (axis == target->ndim)
        return place_number(target, &list, 0, out, error);
    if (list.kind == FL_ITEM_NULL)
        return FL_OK;
    FL_TRY(check_list(target, &list, axis, error));
    if (target->padding_comes_first)
        out += (target->shape[axis] - list.count) * self->strides[axis];
    for (int64_t i = 0; i < list.count; i++, out += self->strides[axis])
        FL_TRY(list.kind == FL_ITEM_NUMBERS ? place_number(target, &list, i, out, error)
                                            : place_list(self, axis + 1, out, error));
    return FL_OK;
}

fl_status fl_ragged_place(const fl_array *row, const fl_ragged_target *target, fl_error *error) {
    walk self = {.row = row, .target = target};
    int64_t size = fl_dtype_size(target->dtype);
    for (int axis = target->ndim - 1; axis >= 0; axis--) {
        if (target->is_mask && !fl_axes_have(target->padded_axes, axis))
            continue;
        self.strides[axis] = size;
        size *= target->shape[axis];
    }
    return place_list(&self, 0, target->block, error);
}
