#include "column/packed.h"

#include "base/numbers.h"

enum { NULL_VALUE, PLAIN_VALUE, VALUE_WITH_NULLS, NESTED_VALUE };

void fl_packed_write(const fl_type *type, const fl_array *value, fl_vector *out) {
    bool is_fixed = fl_type_is_fixed(type);
    int kind = value->dtype == FL_NESTED ? NESTED_VALUE
               : value->missing          ? VALUE_WITH_NULLS
                                         : PLAIN_VALUE;
    if (!is_fixed || type->nullable)
        fl_write_small(out, value->data ? kind : NULL_VALUE);
    if (!value->data)
        return;
    for (int i = 0; !is_fixed && i < value->ndim; i++)
        fl_write_small(out, value->shape[i]);
    if (!is_fixed)
        fl_write_small(out, (int64_t)value->size);
    fl_vector_add(out, value->data, value->size);
    if (value->missing)
        fl_vector_add(out, value->missing, (size_t)value->shape[0]);
}

static void *take(fl_reader *in, int64_t size) {
    in->failed |= size > in->end - in->at;
    in->at += in->failed ? 0 : size;
    return in->failed ? NULL : (void *)(in->at - size);
}

fl_array fl_packed_read(fl_reader *in, const fl_type *type) {
    bool is_fixed = fl_type_is_fixed(type);
    int64_t kind = is_fixed && !type->nullable ? PLAIN_VALUE : fl_read_small(in, NESTED_VALUE);
    in->failed |= (kind == VALUE_WITH_NULLS && (is_fixed || type->ndim != 1)) ||
                  (kind == NESTED_VALUE && !fl_type_holds_nested(type));
    fl_array value = {.dtype = type->dtype, .ndim = type->ndim};
    if (kind == NULL_VALUE)
        return value;
    if (kind == NESTED_VALUE)
        value = (fl_array){.dtype = FL_NESTED};
    for (int i = 0; i < value.ndim; i++) {
        value.shape[i] = is_fixed ? type->shape[i] : fl_read_small(in, FL_HUGE_SIZE);
        in->failed |= type->shape[i] != FL_UNEVEN && type->shape[i] != value.shape[i];
    }
    int64_t size = fl_shape_bytes(type->dtype, type->ndim, value.shape);
    value.size = (size_t)(is_fixed ? size : fl_read_small(in, FL_HUGE_SIZE));
    in->failed |= fl_dtype_is_number(value.dtype) && value.size != (size_t)size;
    value.data = take(in, (int64_t)value.size);
    value.missing = kind == VALUE_WITH_NULLS ? take(in, value.shape[0]) : NULL;
    return value;
}

fl_status fl_packed_put(fl_column *column, int64_t slot, fl_array value, fl_error *error) {
    const void *bytes = value.data;
    if (!bytes)
        return fl_column_set_null(column, slot, error);
    if (column->dense)
        value.data = fl_column_slot(column, slot);
    else
        FL_TRY(fl_column_reserve_like(column, slot, &value, error));
    memcpy(value.data, bytes, value.size);
    return FL_OK;
}
