#include "column/batch.h"

#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"
#include "column/nested.h"
#include "column/strided.h"
#include "feedline_front.h"

fl_status fl_batch_create(int64_t rows, fl_batch **out, fl_error *error) {
    if (rows < 0)
        return FL_REFUSE(error, "a batch cannot have %lld rows", (long long)rows);
    fl_batch *batch = calloc(1, sizeof *batch);
    if (!batch)
        return FL_OUT_OF_MEMORY(error);
    batch->kind = FL_BATCH_OPEN;
    batch->rows = rows;
    *out = batch;
    return FL_OK;
}

void fl_batch_release(fl_batch *batch) {
    if (!batch)
        return;
    for (int i = 0; i < fl_batch_column_count(batch); i++)
        fl_column_free(fl_batch_column(batch, i));
    fl_vector_free(&batch->columns);
    fl_strings_free(&batch->names);
    if (batch->object)
        batch->release_object(batch->object);
    free(batch);
}

bool fl_batch_keep_object(fl_batch *batch, void *object, void (*release)(void *)) {
    if (batch->kind != FL_BATCH_OPEN || batch->object)
        return false;
    batch->object = object;
    batch->release_object = release;
    return true;
}

void *fl_batch_object(const fl_batch *batch) { return batch->object; }

fl_status fl_batch_adopt(fl_batch *batch, const char *name, fl_column *column, fl_error *error) {
    fl_status status = fl_strings_add(&batch->names, name, error);
    if (status == FL_OK) {
        fl_vector_add(&batch->columns, column, sizeof *column);
        status = fl_vector_check(&batch->columns, error);
    }
    if (status != FL_OK)
        fl_column_free(column);
    *column = (fl_column){0};
    return status;
}

fl_status fl_batch_check_rows(const fl_batch *batch, fl_error *error) {
    for (int i = 0; i < fl_batch_column_count(batch); i++)
        if (fl_batch_column(batch, i)->rows != batch->rows)
            return FL_REFUSE(error, "column \"%s\" has %lld values for %lld rows",
                             fl_batch_name(batch, i), (long long)fl_batch_column(batch, i)->rows,
                             (long long)batch->rows);
    return FL_OK;
}

void fl_batch_hand_over(fl_batch *batch) {
    for (int i = 0; i < fl_batch_column_count(batch); i++)
        fl_column_hand_over(fl_batch_column(batch, i));
}

fl_status fl_batch_share_arrays(const fl_batch *batch, fl_batch **out, fl_error *error) {
    fl_batch *shared;
    FL_TRY(fl_batch_create(batch->rows, &shared, error));
    shared->kind = FL_BATCH_FINISHED;
    fl_status status = FL_OK;
    for (int i = 0; i < fl_batch_column_count(batch) && status == FL_OK; i++) {
        fl_column column = *fl_batch_column(batch, i);
        if (column.dense && fl_buffer_retain(column.storage))
            status = fl_batch_adopt(shared, fl_batch_name(batch, i), &column, error);
    }
    if (status == FL_OK)
        *out = shared;
    else
        fl_batch_release(shared);
    return status;
}

int64_t fl_batch_rows(const fl_batch *batch) { return batch->rows; }

int fl_batch_column_count(const fl_batch *batch) {
    return (int)FL_VECTOR_COUNT(&batch->columns, fl_column);
}

static bool has_column(const fl_batch *batch, int column) {
    return column >= 0 && column < fl_batch_column_count(batch);
}

const char *fl_batch_name(const fl_batch *batch, int column) {
    return has_column(batch, column) ? fl_strings_view(&batch->names).items[column] : NULL;
}

int fl_batch_find(const fl_batch *batch, const char *name) {
    int column = (int)fl_strings_find(&batch->names, name);
    return has_column(batch, column) ? column : -1;
}

bool fl_batch_array(const fl_batch *batch, int column, fl_array *out) {
    if (!has_column(batch, column) || !fl_batch_column(batch, column)->dense)
        return false;
    const fl_column *values = fl_batch_column(batch, column);
    if (values->missing && memchr(values->missing, true, (size_t)values->rows))
        return false;
    fl_array array = fl_column_get(values, 0);
    memmove(array.shape + 1, array.shape, (size_t)array.ndim++ * sizeof *array.shape);
    array.shape[0] = values->rows;
    array.size *= (size_t)values->rows;
    *out = array;
    return true;
}

bool fl_batch_value(const fl_batch *batch, int column, int64_t row, fl_array *out) {
    if (!has_column(batch, column) || row < 0 || row >= fl_batch_column(batch, column)->rows)
        return false;
    const fl_column *values = fl_batch_column(batch, column);
    *out = batch->kind == FL_BATCH_OPEN && !values->dense ? *fl_column_cell(values, row)
                                                          : fl_column_get(values, row);
    return true;
}

static fl_status check_array(const fl_batch *batch, const fl_array *array, int max_dims,
                             fl_error *error) {
    if (batch->kind == FL_BATCH_FINISHED)
        return FL_REFUSE(error, "this batch is finished and cannot be filled");
    if (!array->data)
        return FL_OK;
    if (!fl_dtype_name(array->dtype))
        return FL_REFUSE(error, "%d is not a dtype", (int)array->dtype);
    bool is_number = fl_dtype_is_number(array->dtype);
    if (array->ndim < 0 || array->ndim > (is_number ? max_dims : 0))
        return FL_REFUSE(error, "%s cannot have %d dimensions; the limit is %d",
                         fl_dtype_name(array->dtype), array->ndim, is_number ? max_dims : 0);
    if (array->dtype == FL_NESTED && !fl_nested_is_sound(array))
        return FL_REFUSE(error, "those %zu bytes are not a nested value", array->size);
    bool valid = true;
    for (int i = 0; i < array->ndim; i++)
        valid &= array->shape[i] >= 0;
    if (is_number &&
        (!valid || (size_t)fl_shape_bytes(array->dtype, array->ndim, array->shape) != array->size))
        return FL_REFUSE(error, "%zu bytes are not an array of %s", array->size,
                         fl_format_type(array->dtype, array->ndim, array->shape).text);
    return FL_OK;
}

static bool could_be_uneven(const fl_type *type, const fl_array *value) {
    if (type->ndim == 0 || (value->ndim != type->ndim && !fl_array_is_empty_list(value)))
        return false;
    int channels_at = fl_channel_axis(type);
    if (channels_at >= 0 && value->shape[channels_at] != type->shape[channels_at])
        return false;
    for (int i = 0; i < value->ndim; i++)
        if (type->shape[i] != FL_UNEVEN && type->shape[i] != value->shape[i])
            return true;
    return false;
}

static fl_status set_in_view(const fl_batch_view *view, const char *name, int64_t row,
                             const fl_array *value, fl_error *error) {
    if (atomic_load(view->cancelled))
        return FL_FAIL(error, FL_ERROR_CANCELLED, "the batch is no longer wanted");
    int column = fl_schema_find(view->schema, name);
    if (column < 0)
        return FL_FAIL(error, FL_ERROR_DATA, "the first rows had no such column");
    fl_column *target = view->columns[column];
    fl_status status = target ? fl_column_set(target, view->slots[row], value, error) : FL_OK;
    if (status == FL_ERROR_DATA && could_be_uneven(&target->type, value))
        fl_error_append(error, "; if its shape varies, pass uneven=[\"%s\"]", name);
    view->filled[row * fl_schema_count(view->schema) + column] = status == FL_OK;
    return status;
}

static fl_status set_in_open(fl_batch *batch, const char *name, int64_t row, const fl_array *value,
                             fl_error *error) {
    if (fl_batch_find(batch, name) < 0) {
        fl_column cells;
        FL_TRY(
            fl_column_init(&cells, &(fl_type){.dtype = FL_BYTES}, batch->rows, false, NULL, error));
        FL_TRY(fl_batch_adopt(batch, name, &cells, error));
    }
    fl_column *column = fl_batch_column(batch, fl_batch_find(batch, name));
    if (column->dense)
        return FL_REFUSE(error, "it has already been set as a whole");
    void *room;
    fl_column_clear(column, row);
    if (value->data) {
        FL_TRY(fl_column_reserve_bytes(column, row, (int64_t)value->size, &room, error));
        fl_array_copy_out(room, value);
    }
    fl_array *cell = fl_column_cell(column, row);
    cell->dtype = value->dtype;
    cell->ndim = value->ndim;
    memcpy(cell->shape, value->shape, sizeof cell->shape);
    return FL_OK;
}

static fl_status set_value(fl_batch *batch, const char *name, int64_t row, const fl_array *value,
                           fl_error *error) {
    FL_TRY(check_array(batch, value, FL_MAX_DIMS - 1, error));
    if (row < 0 || row >= batch->rows)
        return FL_REFUSE(error, "there are more values than the %lld rows", (long long)batch->rows);
    if (batch->kind == FL_BATCH_FORWARDED)
        return batch->forwarding.set(batch->forwarding.context, name, row, value, error);
    return batch->kind == FL_BATCH_VIEW ? set_in_view(&batch->view, name, row, value, error)
                                        : set_in_open(batch, name, row, value, error);
}

static fl_status set_array(fl_batch *batch, const char *name, const fl_array *array,
                           fl_error *error) {
    FL_TRY(check_array(batch, array, FL_MAX_DIMS, error));
    if (!array->data || array->ndim == 0)
        return FL_REFUSE(error, "it needs a value for each of the %lld rows",
                         (long long)batch->rows);
    if (array->shape[0] != batch->rows)
        return FL_REFUSE(error, "it has %lld values for %lld rows", (long long)array->shape[0],
                         (long long)batch->rows);
    if (batch->kind == FL_BATCH_FORWARDED)
        return batch->forwarding.set(batch->forwarding.context, name, -1, array, error);
    fl_type type = {.dtype = array->dtype, .ndim = array->ndim - 1};
    memcpy(type.shape, array->shape + 1, (size_t)type.ndim * sizeof *type.shape);

    if (batch->kind == FL_BATCH_VIEW) {
        fl_array value = {.dtype = type.dtype, .ndim = type.ndim};
        memcpy(value.shape, type.shape, sizeof value.shape);
        value.size = (size_t)fl_shape_bytes(type.dtype, type.ndim, type.shape);
        value.strides = array->strides ? array->strides + 1 : NULL;
        int64_t stride = array->strides ? array->strides[0] : (int64_t)value.size;
        for (int64_t row = 0; row < batch->rows; row++) {
            value.data = (uint8_t *)array->data + row * stride;
            FL_TRY(set_in_view(&batch->view, name, row, &value, error));
        }
        return FL_OK;
    }
    if (fl_batch_find(batch, name) >= 0)
        return FL_REFUSE(error, "it has already been set");
    fl_column column;
    FL_TRY(fl_column_init(&column, &type, batch->rows, true, NULL, error));
    fl_array_copy_out(column.storage->data, array);
    return fl_batch_adopt(batch, name, &column, error);
}

static fl_status name_column(fl_status status, const char *name, fl_error *error) {
    if (status != FL_OK)
        fl_error_prefix(error, "column \"%s\"", name);
    return status;
}

fl_status fl_batch_set_value(fl_batch *batch, const char *name, int64_t row, const fl_array *value,
                             fl_error *error) {
    return name_column(set_value(batch, name, row, value, error), name, error);
}

fl_status fl_batch_set_array(fl_batch *batch, const char *name, const fl_array *array,
                             fl_error *error) {
    return name_column(set_array(batch, name, array, error), name, error);
}
