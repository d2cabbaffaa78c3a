#include "column/column.h"

#include <math.h>
#include <string.h>

#include "base/numbers.h"
#include "column/nested.h"
#include "column/strided.h"

int64_t fl_column_row_cost(const fl_type *type, bool dense) {
    return dense ? fl_shape_bytes(type->dtype, type->ndim, type->shape) : (int64_t)sizeof(fl_array);
}

fl_status fl_column_init(fl_column *column, const fl_type *type, int64_t rows, bool dense,
                         fl_budget *budget, fl_error *error) {
    return fl_column_init_output(column, type, rows, dense, budget, NULL, error);
}

/* Allocates `size` bytes for a column's rows, and `flag_count` bytes for its null flags. The flags
 * follow the rows, except in memory from an output allocator. Pinned memory comes in powers of two,
 * so there a few more bytes would often double the size of the block. */
static fl_status allocate_storage(fl_column *column, int64_t size, int64_t flag_count,
                                  fl_output_allocator *output_allocator, fl_error *error) {
    if (!output_allocator) {
        FL_TRY(fl_buffer_create(column->budget, size + flag_count, &column->storage, error));
        column->missing = flag_count > 0 ? (bool *)column->storage->data + size : NULL;
        return FL_OK;
    }
    FL_TRY(
        fl_buffer_create_output(column->budget, output_allocator, size, &column->storage, error));
    if (flag_count == 0)
        return FL_OK;
    fl_buffer *flags;
    fl_status status = fl_buffer_create(column->budget, flag_count, &flags, error);
    if (status != FL_OK) {
        fl_buffer_release(column->storage);
        return status;
    }
    fl_buffer_attach(column->storage, flags);
    column->missing = (bool *)flags->data;
    return FL_OK;
}

fl_status fl_column_init_output(fl_column *column, const fl_type *type, int64_t rows, bool dense,
                                fl_budget *budget, fl_output_allocator *output_allocator,
                                fl_error *error) {
    int64_t row_cost = fl_column_row_cost(type, dense);
    fl_column made = {.type = *type,
                      .rows = rows,
                      .budget = budget,
                      .dense = dense,
                      .row_bytes = dense ? row_cost : 0};
    FL_TRY(allocate_storage(&made, fl_size_product(rows, row_cost),
                            dense && type->nullable ? rows : 0, dense ? output_allocator : NULL,
                            error));
    if (!dense)
        memset(made.storage->data, 0, made.storage->size);
    if (made.missing)
        memset(made.missing, 0, (size_t)rows);
    *column = made;
    return FL_OK;
}

void fl_column_clear(fl_column *column, int64_t row) {
    if (column->missing)
        column->missing[row] = false;
    if (column->dense)
        return;
    fl_buffer_release(fl_column_cell(column, row)->owner);
    *fl_column_cell(column, row) = (fl_array){0};
}

/* Counts the consecutive cells, starting at `row`, that have the same owner. Strings that were set
 * together share an owner. */
static int64_t count_sharers(const fl_column *column, int64_t row) {
    int64_t end = row + 1;
    while (end < column->rows &&
           fl_column_cell(column, end)->owner == fl_column_cell(column, row)->owner)
        end++;
    return end - row;
}

void fl_column_free(fl_column *column) {
    fl_buffer *owners[64];
    int count = 0;
    for (int64_t row = 0, sharers; column->storage && !column->dense && row < column->rows;
         row += sharers) {
        fl_buffer *owner = fl_column_cell(column, row)->owner;
        sharers = count_sharers(column, row);
        if (owner && sharers > 1)
            atomic_fetch_sub_explicit(&owner->references, sharers - 1, memory_order_relaxed);
        owners[count++] = owner;
        if (count == FL_COUNT(owners)) {
            fl_buffers_release(owners, count);
            count = 0;
        }
    }
    fl_buffers_release(owners, count);
    fl_buffer_release(column->storage);
    *column = (fl_column){0};
}

fl_array fl_column_get(const fl_column *column, int64_t row) {
    fl_array value = {0};
    if (column->missing && column->missing[row])
        return (fl_array){.dtype = column->type.dtype};
    if (column->dense) {
        value.ndim = column->type.ndim;
        memcpy(value.shape, column->type.shape, sizeof value.shape);
        value.data = fl_column_slot(column, row);
        value.size = (size_t)column->row_bytes;
        value.owner = column->storage;
    } else {
        value = *fl_column_cell(column, row);
    }
    if (value.dtype != FL_NESTED)
        value.dtype = column->type.dtype;
    return value;
}

void fl_column_share(fl_column *column, int64_t row, fl_buffer *owner, void *data, size_t size) {
    fl_buffer_retain(owner);
    fl_column_clear(column, row);
    *fl_column_cell(column, row) = (fl_array){.data = data, .size = size, .owner = owner};
}

bool fl_column_borrow(fl_column *column, int64_t row, const void *data) {
    const fl_type *type = &column->type;
    if (column->dense || !fl_type_is_fixed(type))
        return false;
    fl_column_clear(column, row);
    fl_array *cell = fl_column_cell(column, row);
    *cell = (fl_array){
        .ndim = type->ndim, .data = (void *)data, .size = (size_t)fl_column_row_cost(type, true)};
    memcpy(cell->shape, type->shape, sizeof cell->shape);
    return true;
}

fl_status fl_column_reserve_bytes(fl_column *column, int64_t row, int64_t size, void **data,
                                  fl_error *error) {
    fl_column_clear(column, row);
    fl_array *cell = fl_column_cell(column, row);
    FL_TRY(fl_buffer_create(column->budget, size, &cell->owner, error));
    *data = cell->data = cell->owner->data;
    cell->size = (size_t)size;
    return FL_OK;
}

fl_status fl_column_set_strings(fl_column *column, const int64_t *rows, const fl_bytes *strings,
                                int64_t count, fl_error *error) {
    int64_t size = 0, holders = 0;
    for (int64_t i = 0; i < count; i++)
        size += (int64_t)strings[i].size;
    fl_buffer *owner;
    FL_TRY(fl_buffer_create(column->budget, size, &owner, error));
    uint8_t *at = owner->data;
    for (int64_t i = 0; i < count; at += strings[i++].size) {
        fl_array *cell = fl_column_cell(column, rows[i]);
        if (cell->owner)
            fl_column_clear(column, rows[i]);
        if (!strings[i].data)
            continue;
        cell->data = memcpy(at, strings[i].data, strings[i].size);
        cell->size = strings[i].size;
        cell->owner = owner;
        holders++;
    }
    atomic_fetch_add_explicit(&owner->references, holders, memory_order_relaxed);
    fl_buffer_release(owner);
    return FL_OK;
}

fl_status fl_column_set_list(fl_column *column, int64_t row, const fl_bytes *strings, int64_t count,
                             const bool *missing, fl_error *error) {
    size_t at = (size_t)(count + 1) * sizeof(int64_t);
    fl_array list = {
        .dtype = column->type.dtype, .ndim = 1, .shape = {count}, .size = at, .missing = missing};
    for (int64_t i = 0; strings && i < count; i++)
        list.size += strings[i].size;
    FL_TRY(fl_column_reserve_like(column, row, &list, error));
    for (int64_t i = 0; i <= count; i++) {
        ((int64_t *)list.data)[i] = (int64_t)at;
        if (i < count && strings && strings[i].size > 0) {
            memcpy((uint8_t *)list.data + at, strings[i].data, strings[i].size);
            at += strings[i].size;
        }
    }
    return FL_OK;
}

static bool shape_fits(const fl_type *type, const int64_t *shape) {
    for (int i = 0; i < type->ndim; i++)
        if (type->shape[i] != FL_UNEVEN && type->shape[i] != shape[i])
            return false;
    return true;
}

static fl_status refuse_value(const fl_type *type, fl_dtype dtype, int ndim, const int64_t *shape,
                              fl_error *error) {
    return FL_FAIL(error, FL_ERROR_DATA, "the value is %s, but the column is %s",
                   fl_format_type(dtype, ndim, shape).text, fl_type_label(type).text);
}

fl_status fl_column_reserve(fl_column *column, int64_t row, const int64_t *shape, void **data,
                            fl_error *error) {
    const fl_type *type = &column->type;
    if (!shape_fits(type, shape))
        return refuse_value(type, type->dtype, type->ndim, shape, error);
    if (column->dense) {
        fl_column_clear(column, row);
        *data = fl_column_slot(column, row);
        return FL_OK;
    }
    int64_t size = fl_shape_bytes(type->dtype, type->ndim, shape);
    FL_TRY(fl_column_reserve_bytes(column, row, size, data, error));
    fl_column_cell(column, row)->ndim = type->ndim;
    memcpy(fl_column_cell(column, row)->shape, shape, (size_t)type->ndim * sizeof *shape);
    return FL_OK;
}

static fl_status reserve_nested(fl_column *column, int64_t row, fl_array *value, fl_error *error) {
    if (!fl_type_holds_nested(&column->type) && fl_dtype_is_number(column->type.dtype)) {
        fl_refuse_ragged(&column->type, error);
        return FL_ERROR_DATA;
    }
    if (!fl_type_holds_nested(&column->type))
        return refuse_value(&column->type, FL_NESTED, 0, NULL, error);
    FL_TRY(fl_column_reserve_bytes(column, row, (int64_t)value->size, &value->data, error));
    fl_column_cell(column, row)->dtype = FL_NESTED;
    return FL_OK;
}

fl_status fl_column_reserve_like(fl_column *column, int64_t row, fl_array *value, fl_error *error) {
    if (value->dtype == FL_NESTED)
        return reserve_nested(column, row, value, error);
    if (fl_dtype_is_number(column->type.dtype))
        value->size = (size_t)fl_shape_bytes(column->type.dtype, value->ndim, value->shape);
    if (column->dense && value->missing)
        return FL_FAIL(error, FL_ERROR_DATA, "it has a null item, but the column is %s",
                       fl_type_label(&column->type).text);
    if (column->dense)
        return fl_column_reserve(column, row, value->shape, &value->data, error);
    int64_t flags = value->missing ? fl_shape_bytes(FL_BOOL, value->ndim, value->shape) : 0;
    FL_TRY(fl_column_reserve_bytes(column, row, (int64_t)value->size + flags, &value->data, error));
    fl_array *cell = fl_column_cell(column, row);
    *cell = (fl_array){
        .ndim = value->ndim, .data = cell->data, .size = value->size, .owner = cell->owner};
    memcpy(cell->shape, value->shape, sizeof cell->shape);
    if (value->missing)
        cell->missing = memcpy((uint8_t *)cell->data + cell->size, value->missing, (size_t)flags);
    return FL_OK;
}

void fl_fill_with_nan(const fl_array *value, const bool *missing) {
    size_t size = (size_t)fl_dtype_size(value->dtype);
    for (size_t i = 0; i < value->size / size; i++)
        if (!missing || missing[i])
            fl_cast((uint8_t *)value->data + i * size, value->dtype, &(float){NAN}, FL_FLOAT32, 1,
                    false);
}

fl_status fl_column_set_null(fl_column *column, int64_t row, fl_error *error) {
    const fl_type *type = &column->type;
    if (type->ndim == 0 && fl_dtype_is_float(type->dtype)) {
        fl_array value = {.dtype = type->dtype};
        FL_TRY(fl_column_reserve_like(column, row, &value, error));
        fl_fill_with_nan(&value, NULL);
        return FL_OK;
    }
    return fl_column_set(column, row, &(fl_array){0}, error);
}

bool fl_column_lacks_number(const fl_column *column, int64_t row) {
    if (!column->type.nullable || !fl_dtype_is_number(column->type.dtype))
        return false;
    if (column->dense)
        return column->missing[row];
    const fl_array *cell = fl_column_cell(column, row);
    return cell->missing || (!cell->data && fl_type_is_fixed(&column->type));
}

void fl_refuse_null(const fl_column *column, const char *name, fl_error *error) {
    /* SimpleImputer takes only single numbers. */
    const char *filler = column->type.ndim == 0 ? "SimpleImputer" : "map";
    fl_error_set(error, FL_ERROR_DATA,
                 "%s%s%s has a null, which %s cannot hold; fill it in with %s, Cast it to a float, "
                 "which has NaN, or leave such rows out with take",
                 name ? "column \"" : "a step's input", name ? name : "", name ? "\"" : "",
                 fl_type_label(&column->type).text, filler);
}

static fl_status set_numbers(fl_column *column, int64_t row, const fl_array *value,
                             fl_error *error) {
    fl_dtype dtype = column->type.dtype;
    void *data;
    FL_TRY(fl_column_reserve(column, row, value->shape, &data, error));
    if (value->strides && dtype == value->dtype) {
        fl_array_copy_out(data, value);
        return FL_OK;
    }
    fl_buffer *gathered = NULL;
    if (value->strides) {
        FL_TRY(fl_buffer_create(column->budget, (int64_t)value->size, &gathered, error));
        fl_array_copy_out(gathered->data, value);
    }
    const void *numbers = gathered ? gathered->data : value->data;
    int64_t count = fl_shape_bytes(FL_UINT8, value->ndim, value->shape);
    int64_t converted = fl_cast(data, dtype, numbers, value->dtype, count, true);
    if (converted < count)
        fl_error_set(error, FL_ERROR_DATA, "the column is %s, which cannot hold %.17g",
                     fl_dtype_name(dtype), fl_number_at(numbers, value->dtype, converted));
    fl_buffer_release(gathered);
    return converted < count ? FL_ERROR_DATA : FL_OK;
}

static fl_status set_nested(fl_column *column, int64_t row, const fl_array *value,
                            fl_error *error) {
    fl_array room = *value;
    FL_TRY(reserve_nested(column, row, &room, error));
    memcpy(room.data, value->data, value->size);
    return FL_OK;
}

static fl_status set_numbers_as_lists(fl_column *column, int64_t row, const fl_array *value,
                                      fl_error *error) {
    fl_nested_builder builder = {0};
    fl_nested_add_array(&builder, value);
    fl_status status = fl_nested_store(&builder, NULL, column, row, error);
    fl_nested_builder_free(&builder);
    return status;
}

/* An array of no rows says nothing reliable about its inner lengths, so the column's own win. */
static fl_status set_no_items(fl_column *column, int64_t row, const fl_array *value,
                              fl_error *error) {
    const fl_type *type = &column->type;
    int64_t shape[FL_MAX_DIMS] = {0};
    for (int i = 1; i < type->ndim; i++)
        shape[i] = type->shape[i] == FL_UNEVEN && i < value->ndim ? value->shape[i]
                                                                  : fl_max(type->shape[i], 0);
    return fl_column_reserve(column, row, shape, &(void *){NULL}, error);
}

fl_status fl_column_set(fl_column *column, int64_t row, const fl_array *value, fl_error *error) {
    const fl_type *type = &column->type;
    if (!value->data) {
        if (fl_type_is_fixed(type) && !type->nullable)
            return FL_FAIL(error, FL_ERROR_DATA, "the value is missing, but the column is %s",
                           fl_type_label(type).text);
        fl_column_clear(column, row);
        if (column->missing)
            column->missing[row] = true;
        return FL_OK;
    }
    if (value->dtype == FL_NESTED)
        return set_nested(column, row, value, error);
    if (!fl_dtype_is_number(type->dtype) && fl_type_holds_nested(type) &&
        fl_dtype_is_number(value->dtype) && !value->strides)
        return set_numbers_as_lists(column, row, value, error);
    if (type->ndim > 1 && (value->ndim == 1 || value->ndim == type->ndim) && value->shape[0] == 0)
        return set_no_items(column, row, value, error);
    if (fl_dtype_is_number(type->dtype) && fl_dtype_is_number(value->dtype) &&
        value->ndim == type->ndim)
        return set_numbers(column, row, value, error);
    if (value->dtype != type->dtype || value->ndim != type->ndim)
        return refuse_value(type, value->dtype, value->ndim, value->shape, error);
    void *data;
    FL_TRY(fl_column_reserve_bytes(column, row, (int64_t)value->size, &data, error));
    memcpy(data, value->data, value->size);
    return FL_OK;
}

fl_status fl_column_copy_row(fl_column *to, int64_t to_row, const fl_column *from, int64_t from_row,
                             fl_error *error) {
    if (to->dense && from->dense && !from->missing && to->type.ndim == 0 &&
        to->type.dtype == from->type.dtype) {
        fl_column_clear(to, to_row);
        memcpy(fl_column_slot(to, to_row), fl_column_slot(from, from_row), (size_t)to->row_bytes);
        return FL_OK;
    }
    fl_array value = fl_column_get(from, from_row);
    if (value.missing || (value.ndim > 0 && !fl_dtype_is_number(value.dtype))) {
        const void *original = value.data;
        FL_TRY(fl_column_reserve_like(to, to_row, &value, error));
        memcpy(value.data, original, value.size);
        return FL_OK;
    }
    if (fl_dtype_is_number(value.dtype) || value.dtype != to->type.dtype)
        return fl_column_set(to, to_row, &value, error);
    fl_column_share(to, to_row, value.owner, value.data, value.size);
    return FL_OK;
}

/* Sets the type's shape to one that holds every cell. Returns false if there is none. */
static bool find_common_shape(const fl_column *column, fl_type *type) {
    memcpy(type->shape, fl_column_cell(column, 0)->shape, sizeof type->shape);
    for (int64_t row = 0; row < column->rows; row++) {
        const fl_array *cell = fl_column_cell(column, row);
        if (!cell->data || cell->missing || cell->dtype == FL_NESTED ||
            (!type->has_filler && !shape_fits(type, cell->shape)))
            return false;
        for (int axis = 0; axis < type->ndim; axis++)
            type->shape[axis] = fl_max(type->shape[axis], cell->shape[axis]);
    }
    return true;
}

fl_status fl_column_stack(fl_column *column, fl_output_allocator *output_allocator,
                          fl_error *error) {
    fl_type type = column->type;
    type.may_be_nested = false;
    if (column->dense || !fl_dtype_is_number(type.dtype) || type.ndim == 0 || column->rows == 0 ||
        !find_common_shape(column, &type))
        return FL_OK;
    fl_column stacked;
    FL_TRY(fl_column_init_output(&stacked, &type, column->rows, true, column->budget,
                                 output_allocator, error));
    for (int64_t row = 0; row < column->rows; row++)
        fl_pad_array(fl_column_slot(&stacked, row), type.ndim, type.shape,
                     fl_column_cell(column, row), fl_dtype_size(type.dtype), &type.filler);
    fl_column_free(column);
    *column = stacked;
    return FL_OK;
}

void fl_column_hand_over(fl_column *column) {
    fl_buffer_hand_over_all(column->storage);
    for (int64_t row = 0; column->storage && !column->dense && row < column->rows;
         row += count_sharers(column, row))
        fl_buffer_hand_over(fl_column_cell(column, row)->owner);
}
