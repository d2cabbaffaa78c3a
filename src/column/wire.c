#include "column/wire.h"

#include <string.h>

#include "base/numbers.h"
#include "column/strided.h"

enum { ALIGNMENT = 8 };

/* A value is this header, and then, unless it is missing, its shape, its bytes and its flags. */
typedef struct value_header {
    int64_t size; /* -1 for a missing value. */
    int8_t dtype, ndim;
    bool has_null_items;
    int8_t unused[5];
} value_header;

/* Returns where the next item goes, or NULL while measuring. */
static void *advance(fl_wire *wire, size_t size) {
    void *room = wire->data ? wire->data + wire->size : NULL;
    wire->size += fl_round_up((int64_t)size, ALIGNMENT);
    return room;
}

void fl_wire_put(fl_wire *wire, const void *bytes, size_t size) {
    void *room = advance(wire, size);
    if (room && size > 0)
        memcpy(room, bytes, size);
}

void fl_wire_put_number(fl_wire *wire, int64_t number) {
    fl_wire_put(wire, &number, sizeof number);
}

void fl_wire_put_sized(fl_wire *wire, const void *bytes, size_t size) {
    fl_wire_put_number(wire, (int64_t)size);
    fl_wire_put(wire, bytes, size);
}

void fl_wire_put_text(fl_wire *wire, const char *text) {
    fl_wire_put_sized(wire, text, strlen(text) + 1);
}

static size_t count_items(const fl_array *value) {
    return (size_t)fl_shape_bytes(FL_BOOL, value->ndim, value->shape);
}

void fl_wire_put_value(fl_wire *wire, const fl_array *value) {
    value_header header = {.size = value->data ? (int64_t)value->size : -1,
                           .dtype = (int8_t)value->dtype,
                           .ndim = (int8_t)(value->data ? value->ndim : 0),
                           .has_null_items = value->missing != NULL};
    fl_wire_put(wire, &header, sizeof header);
    if (!value->data)
        return;
    fl_wire_put(wire, value->shape, (size_t)value->ndim * sizeof *value->shape);
    void *room = advance(wire, value->size);
    if (room)
        fl_array_copy_out(room, value);
    if (value->missing)
        fl_wire_put(wire, value->missing, count_items(value));
}

void fl_wire_put_column(fl_wire *wire, const fl_column *column) {
    fl_wire_put(wire, &column->type, sizeof column->type);
    fl_wire_put_number(wire, column->dense);
    if (column->dense) {
        fl_wire_put_sized(wire, fl_column_slot(column, 0),
                          (size_t)(column->rows * column->row_bytes));
        fl_wire_put_sized(wire, column->missing, column->missing ? (size_t)column->rows : 0);
        return;
    }
    for (int64_t row = 0; row < column->rows; row++) {
        fl_array value = fl_column_get(column, row);
        fl_wire_put_value(wire, &value);
    }
}

const void *fl_wire_get(fl_reader *in, size_t size) {
    int64_t left = in->end - in->at;
    in->failed |= size > (size_t)left || fl_round_up((int64_t)size, ALIGNMENT) > left;
    if (in->failed)
        return NULL;
    const void *bytes = in->at;
    in->at += fl_round_up((int64_t)size, ALIGNMENT);
    return bytes;
}

int64_t fl_wire_get_number(fl_reader *in) {
    const int64_t *number = fl_wire_get(in, sizeof *number);
    return number ? *number : 0;
}

const void *fl_wire_get_sized(fl_reader *in, size_t *size) {
    *size = (size_t)fl_wire_get_number(in);
    const void *bytes = fl_wire_get(in, *size);
    *size = bytes ? *size : 0;
    return bytes;
}

const char *fl_wire_get_text(fl_reader *in) {
    size_t size;
    const char *text = fl_wire_get_sized(in, &size);
    in->failed |= size == 0 || text[size - 1] != '\0';
    return in->failed ? "" : text;
}

fl_array fl_wire_get_value(fl_reader *in) {
    const value_header *header = fl_wire_get(in, sizeof *header);
    in->failed |= header && (header->ndim < 0 || header->ndim > FL_MAX_DIMS);
    if (!header || in->failed)
        return (fl_array){0};
    fl_array value = {.dtype = (fl_dtype)header->dtype, .ndim = header->ndim};
    if (header->size < 0)
        return value;
    size_t shape_size = (size_t)value.ndim * sizeof *value.shape;
    const int64_t *shape = fl_wire_get(in, shape_size);
    if (shape)
        memcpy(value.shape, shape, shape_size);
    value.size = (size_t)header->size;
    value.data = (void *)fl_wire_get(in, value.size);
    if (header->has_null_items)
        value.missing = fl_wire_get(in, count_items(&value));
    return in->failed ? (fl_array){0} : value;
}

fl_status fl_wire_get_row(fl_reader *in, fl_column *column, int64_t row, fl_error *error) {
    fl_array value = fl_wire_get_value(in), copy = value;
    FL_TRY(fl_wire_check(in, error));
    if (!value.data)
        return fl_column_set(column, row, &value, error);
    FL_TRY(fl_column_reserve_like(column, row, &copy, error));
    in->failed |= copy.size != value.size;
    FL_TRY(fl_wire_check(in, error));
    memcpy(copy.data, value.data, value.size);
    return FL_OK;
}

static fl_status get_dense_rows(fl_reader *in, fl_column *column, fl_error *error) {
    size_t size, flags;
    const void *slots = fl_wire_get_sized(in, &size), *missing = fl_wire_get_sized(in, &flags);
    in->failed |= size != (size_t)(column->rows * column->row_bytes) ||
                  flags != (column->missing ? (size_t)column->rows : 0);
    if (!slots || !missing || in->failed)
        return fl_wire_check(in, error);
    memcpy(fl_column_slot(column, 0), slots, size);
    if (column->missing)
        memcpy(column->missing, missing, flags);
    return FL_OK;
}

fl_status fl_wire_get_column(fl_reader *in, int64_t rows, fl_budget *budget, fl_column *column,
                             fl_error *error) {
    const fl_type *type = fl_wire_get(in, sizeof *type);
    bool dense = fl_wire_get_number(in);
    FL_TRY(fl_wire_check(in, error));
    if (!dense || !column->dense) {
        fl_column_free(column);
        FL_TRY(fl_column_init(column, type, rows, dense, budget, error));
    }
    if (dense)
        return get_dense_rows(in, column, error);
    for (int64_t row = 0; row < rows; row++)
        FL_TRY(fl_wire_get_row(in, column, row, error));
    return FL_OK;
}

fl_status fl_wire_borrow_column(fl_reader *in, int64_t rows, fl_budget *budget, fl_column *column,
                                fl_error *error) {
    const fl_type *type = fl_wire_get(in, sizeof *type);
    in->failed |= !fl_wire_get_number(in);
    size_t size, flags;
    const uint8_t *slots = fl_wire_get_sized(in, &size);
    fl_wire_get_sized(in, &flags);
    FL_TRY(fl_wire_check(in, error));
    int64_t row_bytes = fl_column_row_cost(type, true);
    in->failed |= (int64_t)size != fl_size_product(rows, row_bytes);
    FL_TRY(fl_wire_check(in, error));
    FL_TRY(fl_column_init(column, type, rows, false, budget, error));
    for (int64_t row = 0; row < rows; row++)
        fl_column_borrow(column, row, slots + row * row_bytes);
    return FL_OK;
}
