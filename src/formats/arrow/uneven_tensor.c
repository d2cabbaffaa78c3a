#include "formats/arrow/uneven_tensor.h"

#include "base/json.h"
#include "base/numbers.h"

/* ---- Types */

/* Copies the integers of a JSON list to `shape`, if it has `ndim` items. A null is skipped. */
static void copy_known_lengths(const json_t *lengths, int ndim, int64_t *shape) {
    for (int i = 0; json_array_size(lengths) == (size_t)ndim && i < ndim; i++) {
        const json_t *length = json_array_get(lengths, (size_t)i);
        if (json_is_integer(length) && (uint64_t)json_integer_value(length) <= INT32_MAX)
            shape[i] = json_integer_value(length);
    }
}

/* The metadata is a list of the shape and the dtype, such as [[null, 4], "float32"]. */
fl_status fl_apply_hugging_face_shape(fl_arrow_extension extension, int axis, fl_type *type,
                                      fl_error *error) {
    static const char prefix[] = "datasets.features.features.Array";
    if (extension.name.size < sizeof prefix ||
        memcmp(extension.name.data, prefix, sizeof prefix - 1) != 0)
        return FL_OK;
    json_t *root;
    FL_TRY(fl_json_parse(extension.metadata, 0, &root, NULL, error));
    copy_known_lengths(json_array_get(root, 0), type->ndim - axis, type->shape + axis);
    json_decref(root);
    return FL_OK;
}

/* Ray's metadata is the number of dimensions, in JSON or pickled. */
static int64_t find_ray_rank(fl_bytes metadata) {
    if (metadata.size == 1)
        return metadata.data[0] - '0';
    fl_type pickled = {0};
    return fl_read_pickled_integers(metadata, &pickled) && pickled.ndim == 1 ? pickled.shape[0] : 0;
}

fl_status fl_uneven_tensor_shape(fl_arrow_extension extension, int64_t shape_length, fl_type *type,
                                 fl_axis_order *order, fl_error *error) {
    bool is_from_ray = fl_bytes_are(extension.name, "ray.data.arrow_variable_shaped_tensor");
    if (!is_from_ray && !fl_bytes_are(extension.name, "arrow.variable_shape_tensor"))
        return FL_DECLINED;
    int64_t rank = is_from_ray ? find_ray_rank(extension.metadata) : shape_length;
    if (rank < 1 || rank >= FL_MAX_DIMS)
        return FL_DECLINED;
    fl_type shaped = fl_type_of_lists(*type, (int)rank);
    json_t *root = NULL;
    if (!is_from_ray)
        FL_TRY(fl_json_parse(extension.metadata, 0, &root, NULL, error));
    copy_known_lengths(json_object_get(root, "uniform_shape"), shaped.ndim, shaped.shape);
    bool is_sound = fl_apply_permutation(json_object_get(root, "permutation"), &shaped, order);
    json_decref(root);
    if (!is_sound)
        return FL_DECLINED;
    if (fl_type_is_fixed(&shaped))
        shaped.shape[0] = FL_UNEVEN;
    *type = shaped;
    return FL_OK;
}

/* ---- Rows */

/* A list of numbers and nulls within a nested value. */
typedef struct flat_list {
    fl_item list;
    fl_vector members; /* an fl_item for each, unless `list` has all the numbers itself */
} flat_list;

static fl_item member_of(const flat_list *self, int64_t index) {
    fl_item list = self->list;
    if (list.kind == FL_ITEM_LIST)
        return ((const fl_item *)self->members.data)[index];
    int64_t size = fl_dtype_size(list.dtype);
    return (fl_item){FL_ITEM_NUMBER, list.dtype, 1, (const uint8_t *)list.data + index * size};
}

typedef struct tensor {
    flat_list data, shape;
    fl_array array;
    int64_t steps[FL_MAX_DIMS]; /* the strides, counted in numbers */
} tensor;

/* The fields of a tensor that is null stay zeroed, which makes them null items. */
static fl_status read_fields(tensor *self, const fl_array *value, fl_error *error) {
    size_t offset = 0;
    fl_item item;
    fl_nested_next(value, &offset, &item);
    while (fl_nested_next(value, &offset, &item)) {
        flat_list *field =
            fl_bytes_are((fl_bytes){item.data, item.size}, "data") ? &self->data : &self->shape;
        field->members.size = 0;
        bool has_members =
            fl_nested_next(value, &offset, &field->list) && field->list.kind == FL_ITEM_LIST;
        for (int64_t i = 0; has_members && i < field->list.count; i++) {
            fl_nested_next(value, &offset, &item);
            fl_vector_add(&field->members, &item, sizeof item);
        }
        FL_TRY(fl_vector_check(&field->members, error));
    }
    return FL_OK;
}

static bool is_list(fl_item item) {
    return item.kind == FL_ITEM_NUMBERS || item.kind == FL_ITEM_LIST;
}

static fl_status find_shape(tensor *self, fl_axis_order order, fl_error *error) {
    int64_t lengths[FL_MAX_DIMS], steps[FL_MAX_DIMS], count = 1, rank = self->shape.list.count;
    bool is_sound = rank > 0 && rank < FL_MAX_DIMS && fl_axis_order_is_sound(order, (int)rank);
    for (int64_t i = rank - 1; is_sound && i >= 0; i--) {
        fl_item length = member_of(&self->shape, i);
        is_sound = fl_item_number(&length, 0, FL_INT64, &lengths[i]) && lengths[i] >= 0;
        steps[i] = count;
        count = is_sound ? fl_size_product(count, lengths[i]) : 0;
    }
    if (!is_sound || count != self->data.list.count)
        return FL_FAIL(error, FL_ERROR_DATA, "a tensor's shape does not fit its %lld numbers",
                       (long long)self->data.list.count);
    self->array.ndim = (int)rank;
    for (int i = 0; i < rank; i++) {
        int stored = fl_is_permuted(order) ? order.axes[i] : i;
        self->array.shape[i] = lengths[stored];
        self->steps[i] = count > 0 ? steps[stored] : 0;
    }
    return FL_OK;
}

static void add_as_lists(const tensor *self, int axis, int64_t index, fl_nested_builder *lists) {
    if (axis == self->array.ndim) {
        fl_item member = member_of(&self->data, index);
        if (member.kind == FL_ITEM_NUMBER)
            fl_nested_add_number(lists, member.dtype, member.data);
        else
            fl_nested_add_null(lists);
        return;
    }
    fl_open_item list = fl_nested_begin(lists, FL_ITEM_LIST);
    for (int64_t i = 0; i < self->array.shape[axis] && !fl_nested_has_failed(lists); i++)
        add_as_lists(self, axis + 1, index + i * self->steps[axis], lists);
    fl_nested_end(lists, list);
}

static fl_status store_tensor(tensor *self, fl_axis_order order, fl_column *column, int64_t row,
                              fl_error *error) {
    fl_item data = self->data.list;
    if (!is_list(data) || !is_list(self->shape.list))
        return fl_column_set_null(column, row, error);
    FL_TRY(find_shape(self, order, error));
    if (data.kind == FL_ITEM_NUMBERS && fl_dtype_is_number(column->type.dtype)) {
        int64_t strides[FL_MAX_DIMS];
        for (int i = 0; i < self->array.ndim; i++)
            strides[i] = self->steps[i] * fl_dtype_size(data.dtype);
        fl_array array = self->array;
        array.dtype = data.dtype;
        array.data = (void *)data.data;
        array.size = data.size;
        array.strides = fl_is_permuted(order) && data.count > 0 ? strides : NULL;
        return fl_column_set(column, row, &array, error);
    }
    fl_nested_builder lists = {0};
    add_as_lists(self, 0, 0, &lists);
    fl_status status = fl_nested_store(&lists, self->array.shape, column, row, error);
    fl_nested_builder_free(&lists);
    return status;
}

fl_status fl_uneven_tensor_store(fl_nested_builder *builder, fl_axis_order order, fl_column *column,
                                 int64_t row, fl_error *error) {
    fl_array value;
    FL_TRY(fl_nested_finish(builder, &value, error));
    tensor self = {0};
    fl_status status = read_fields(&self, &value, error);
    if (status == FL_OK)
        status = store_tensor(&self, order, column, row, error);
    fl_vector_free(&self.data.members);
    fl_vector_free(&self.shape.members);
    return status;
}
