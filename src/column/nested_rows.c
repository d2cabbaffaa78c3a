/* Writes nested values to rows, and turns those that are rectangular into arrays. */
#include <math.h>
#include <stdlib.h>

#include "base/input_limits.h"
#include "base/numbers.h"
#include "column/nested.h"

/* Goes through a value twice: first to find its shape, and then to copy its numbers. */
typedef struct flattener {
    const fl_array *value;
    size_t offset;
    const fl_type *type;
    int64_t shape[FL_MAX_DIMS]; /* FL_UNEVEN until a list has shown the length */
    uint8_t *out;               /* NULL on the first pass */
} flattener;

static bool take_numbers(flattener *self, fl_item item) {
    if (!self->out)
        return true;
    fl_dtype dtype = self->type->dtype;
    uint8_t *out = self->out;
    self->out += item.count * fl_dtype_size(dtype);
    if (item.dtype != dtype)
        return fl_cast(out, dtype, item.data, item.dtype, item.count, true) == item.count;
    memcpy(out, item.data, item.size);
    return true;
}

/* Returns false if the next value is no part of an array, or has a number that does not fit. */
static bool flatten(flattener *self, int axis) {
    static const float nan = NAN;
    fl_item item;
    if (!fl_nested_next(self->value, &self->offset, &item))
        return false;
    if (axis == self->type->ndim) {
        if (item.kind == FL_ITEM_NULL && fl_dtype_is_float(self->type->dtype))
            item = (fl_item){FL_ITEM_NUMBER, FL_FLOAT32, 1, &nan, sizeof nan};
        return item.kind == FL_ITEM_NUMBER && take_numbers(self, item);
    }
    if (self->shape[axis] == FL_UNEVEN)
        self->shape[axis] = item.count;
    if (item.count != self->shape[axis])
        return false;
    if (item.kind == FL_ITEM_NUMBERS)
        return (axis == self->type->ndim - 1 || item.count == 0) && take_numbers(self, item);
    bool is_rectangular = item.kind == FL_ITEM_LIST;
    for (int64_t i = 0; is_rectangular && i < item.count; i++)
        is_rectangular = flatten(self, axis + 1);
    return is_rectangular;
}

/* Returns FL_DECLINED, and leaves the row alone, if the value is not an array of the column's
 * shape. */
static fl_status store_array(const fl_array *value, const int64_t *usual_shape, fl_column *column,
                             int64_t row, fl_error *error) {
    const fl_type *type = &column->type;
    flattener self = {.value = value, .type = type};
    memcpy(self.shape, type->shape, sizeof self.shape);
    if (!flatten(&self, 0))
        return FL_DECLINED;
    for (int axis = 0; axis < type->ndim; axis++)
        if (self.shape[axis] == FL_UNEVEN)
            self.shape[axis] = usual_shape ? fl_max(usual_shape[axis], 0) : 0;
    FL_TRY(fl_limit_check(FL_LIMIT_ROW, fl_shape_bytes(type->dtype, type->ndim, self.shape),
                          "its size", error));
    void *room;
    FL_TRY(fl_column_reserve(column, row, self.shape, &room, error));
    self.offset = 0;
    self.out = room;
    return flatten(&self, 0) ? FL_OK
                             : FL_FAIL(error, FL_ERROR_DATA, "%s cannot hold one of its numbers",
                                       fl_dtype_name(type->dtype));
}

/* `offset` is that of the list's first item. */
static fl_status store_strings(const fl_array *value, size_t offset, int64_t count,
                               fl_column *column, int64_t row, fl_error *error) {
    fl_bytes *strings = calloc((size_t)count + 1, sizeof *strings + sizeof(bool));
    if (!strings)
        return FL_OUT_OF_MEMORY(error);
    bool *missing = (bool *)(strings + count), has_nulls = false, are_strings = true;
    fl_item item;
    for (int64_t i = 0; i < count && fl_nested_next(value, &offset, &item); i++) {
        strings[i] = (fl_bytes){item.data, item.size};
        has_nulls |= missing[i] = item.kind == FL_ITEM_NULL;
        are_strings &= missing[i] || item.dtype == column->type.dtype;
    }
    fl_status status = are_strings ? fl_column_set_list(column, row, strings, count,
                                                        has_nulls ? missing : NULL, error)
                                   : FL_DECLINED;
    free(strings);
    return status;
}

fl_status fl_nested_store(fl_nested_builder *builder, const int64_t *usual_shape, fl_column *column,
                          int64_t row, fl_error *error) {
    fl_array value;
    FL_TRY(fl_nested_finish(builder, &value, error));
    fl_item first;
    size_t offset = 0;
    if (!fl_nested_next(&value, &offset, &first) || first.kind == FL_ITEM_NULL)
        return fl_column_set_null(column, row, error);
    fl_status status = FL_DECLINED;
    if (fl_dtype_is_number(column->type.dtype))
        status = store_array(&value, usual_shape, column, row, error);
    else if (column->type.ndim == 1 && first.kind == FL_ITEM_LIST)
        status = store_strings(&value, offset, first.count, column, row, error);
    return status == FL_DECLINED ? fl_column_set(column, row, &value, error) : status;
}

fl_type fl_type_of_lists(fl_type item, int lists) {
    if (!fl_dtype_is_number(item.dtype) || lists >= FL_MAX_DIMS)
        return (fl_type){.dtype = FL_NESTED};
    fl_type type = {.dtype = item.dtype, .ndim = lists, .may_be_nested = true, .time = item.time};
    for (int axis = 0; axis < lists; axis++)
        type.shape[axis] = FL_UNEVEN;
    return type;
}

void fl_refuse_ragged(const fl_type *type, fl_error *error) {
    fl_error_set(error, FL_ERROR_DATA,
                 "its lists differ in length or hold nulls, so they are not an array of %s; make "
                 "them one with map, or leave such rows out with filter",
                 fl_type_label(type).text);
}
