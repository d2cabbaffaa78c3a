#include "formats/arrow/tensor.h"

#include <string.h>

#include "base/json.h"
#include "base/threads/cancel_scope.h"
#include "column/strided.h"

static bool add_length(fl_type *type, int64_t length) {
    if (type->ndim == FL_MAX_DIMS - 1 || length < 0 || length > INT32_MAX)
        return false;
    type->shape[type->ndim++] = length;
    return true;
}

/* This knows the few opcodes that make a tuple or a list of integers, and gives up at any other. */
bool fl_read_pickled_integers(fl_bytes in, fl_type *type) {
    static const char without_operand[] = "()]eat\x85\x86\x87\x94";
    for (const uint8_t *code; (code = fl_bytes_take(&in, 1)) && *code;) {
        if (*code == '.')
            return true;
        if (strchr(without_operand, *code))
            continue;
        const char *integers = "KMJ", *integer = strchr(integers, *code);
        size_t size = integer ? (size_t)1 << (integer - integers) : 0;
        if (*code == 0x80 || *code == 'q' || *code == 0x95) /* PROTO, BINPUT and FRAME */
            size = *code == 0x95 ? 8 : 1;
        const uint8_t *operand = size > 0 ? fl_bytes_take(&in, size) : NULL;
        int32_t length = 0;
        if (!operand || (integer && !add_length(type, *(int32_t *)memcpy(&length, operand, size))))
            return false;
    }
    return false;
}

bool fl_axis_order_is_sound(fl_axis_order order, int ndim) {
    for (int axis = 0; fl_is_permuted(order) && axis < ndim; axis++)
        if (!memchr(order.axes, axis, (size_t)ndim))
            return false;
    return !fl_is_permuted(order) || ndim > 1;
}

bool fl_apply_permutation(const json_t *permutation, fl_type *type, fl_axis_order *order) {
    fl_type stored = *type;
    fl_axis_order found = {0};
    unsigned seen = 0;
    if (json_array_size(permutation) != (size_t)stored.ndim)
        return json_array_size(permutation) == 0;
    bool is_identity = true;
    for (int i = 0; i < stored.ndim; i++) {
        json_int_t axis = json_integer_value(json_array_get(permutation, (size_t)i));
        if (axis < 0 || axis >= stored.ndim || seen >> axis & 1)
            return false;
        seen |= 1U << axis;
        is_identity &= axis == i;
        found.axes[i] = (uint8_t)axis;
        type->shape[i] = stored.shape[axis];
    }
    if (!is_identity)
        *order = found;
    return true;
}

/* Ray's metadata is a JSON list. Arrow's is an object with a shape and perhaps a permutation. */
static fl_status read_json_shape(fl_bytes text, fl_type *type, fl_axis_order *order,
                                 fl_error *error) {
    json_t *root;
    FL_TRY(fl_json_parse(text, 0, &root, NULL, error));
    json_t *shape = json_is_object(root) ? json_object_get(root, "shape") : root;
    bool sound = json_is_array(shape);
    for (size_t i = 0; sound && i < json_array_size(shape); i++)
        sound = json_is_integer(json_array_get(shape, i)) &&
                add_length(type, json_integer_value(json_array_get(shape, i)));
    sound = sound && fl_apply_permutation(json_object_get(root, "permutation"), type, order);
    json_decref(root);
    return sound ? FL_OK : FL_DECLINED;
}

fl_status fl_arrow_tensor_shape(fl_bytes metadata, fl_type *type, fl_axis_order *order,
                                fl_error *error) {
    fl_type shaped = {0};
    fl_axis_order found = {0};
    if (metadata.size == 0 || metadata.data[0] != 0x80)
        FL_TRY(read_json_shape(metadata, &shaped, &found, error));
    else if (!fl_read_pickled_integers(metadata, &shaped))
        return FL_DECLINED;
    type->ndim = shaped.ndim;
    memcpy(type->shape, shaped.shape, sizeof type->shape);
    *order = found;
    return FL_OK;
}

bool fl_warn_of_axis_order(const char *column, const fl_type *type, fl_axis_order order) {
    for (int axis = 0; fl_is_permuted(order) && axis < type->ndim; axis++) {
        if (order.axes[order.axes[axis]] == axis)
            continue;
        fl_warn("column \"%s\" is read as %s, as Arrow defines its permutation, but pyarrow's "
                "from_numpy_ndarray writes such a permutation backwards; if that made the column, "
                "give it np.ascontiguousarray(values) instead",
                column, fl_type_label(type).text);
        return true;
    }
    return false;
}

/* Reorders one array in place. `room` must be as large as the array. */
static void reorder(void *items, fl_dtype dtype, const fl_array *tensor, fl_axis_order order,
                    void *room) {
    int64_t strides[FL_MAX_DIMS], size = fl_dtype_size(dtype);
    for (int stored = tensor->ndim - 1; stored >= 0; stored--) {
        int axis = 0;
        while (order.axes[axis] != stored)
            axis++;
        strides[axis] = size;
        size *= tensor->shape[axis];
    }
    fl_gather gather = fl_gather_plan(dtype, tensor->ndim, tensor->shape, strides);
    fl_gather_run(&gather, items, memcpy(room, items, (size_t)size));
}

fl_status fl_tensor_reorder(fl_column *column, int64_t slot, fl_axis_order order, fl_error *error) {
    fl_array tensor = fl_column_get(column, slot);
    if (!tensor.data || !fl_is_permuted(order))
        return FL_OK;
    fl_buffer *room;
    FL_TRY(fl_buffer_create(column->budget, (int64_t)tensor.size, &room, error));
    reorder(tensor.data, tensor.dtype, &tensor, order, room->data);
    if (tensor.missing)
        reorder((bool *)tensor.missing, FL_BOOL, &tensor, order, room->data);
    fl_buffer_release(room);
    return FL_OK;
}
