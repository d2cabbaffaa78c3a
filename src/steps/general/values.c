#include "steps/general/values.h"

#include <stdlib.h>

#include "base/numbers.h"
#include "column/batch.h"
#include "column/numbers.h"
#include "column/packed.h"

extern const fl_step_class fl_values_class;

/* A column of a fixed type is an array. Any other is packed, since a cell for each row would be
 * many times the size of a short string. */
typedef struct stored_column {
    fl_column array;
    fl_vector packed; /* the rows end to end, as column/packed.h has them */
    int64_t *starts;  /* each row's offset in `packed`, or NULL for an array */
} stored_column;

typedef struct values_step {
    fl_step base;
    int64_t rows;
    fl_schema schema;
    stored_column *columns;
} values_step;

static int column_count(const values_step *self) { return fl_schema_count(&self->schema); }

static fl_status create_columns(values_step *self, fl_error *error) {
    self->columns = calloc((size_t)column_count(self) + 1, sizeof *self->columns);
    if (!self->columns)
        return FL_OUT_OF_MEMORY(error);
    for (int i = 0; i < column_count(self); i++) {
        const fl_type *type = fl_schema_type(&self->schema, i);
        stored_column *column = &self->columns[i];
        if (fl_type_is_fixed(type)) {
            FL_TRY(fl_column_init(&column->array, type, self->rows, true, NULL, error));
            /* The slot of a null is never written, but it is saved. */
            if (type->nullable)
                memset(column->array.storage->data, 0, column->array.storage->size);
            continue;
        }
        column->starts = calloc((size_t)self->rows + 1, sizeof *column->starts);
        if (!column->starts)
            return FL_OUT_OF_MEMORY(error);
    }
    return FL_OK;
}

/* Rows must be stored in order. */
static fl_status pack(stored_column *column, const fl_type *type, int64_t row,
                      const fl_array *value, fl_error *error) {
    column->starts[row] = (int64_t)column->packed.size;
    fl_packed_write(type, value, &column->packed);
    return fl_vector_check(&column->packed, error);
}

/* Stores the next row, after converting it to the column's type if it has another. */
static fl_status store(values_step *self, int index, int64_t row, const fl_array *value,
                       fl_error *error) {
    stored_column *column = &self->columns[index];
    const fl_type *type = fl_schema_type(&self->schema, index);
    if (!column->starts)
        return fl_column_set(&column->array, row, value, error);
    if (!value->data || (value->dtype == type->dtype && value->ndim == type->ndim))
        return pack(column, type, row, value, error);
    fl_column scratch;
    FL_TRY(fl_column_init(&scratch, type, 1, false, NULL, error));
    fl_status status = fl_column_set(&scratch, 0, value, error);
    fl_array converted = fl_column_get(&scratch, 0);
    if (status == FL_OK)
        status = pack(column, type, row, &converted, error);
    fl_column_free(&scratch);
    return status;
}

static bool has_null_number(const fl_column *column) {
    for (int64_t row = 0; column->type.nullable && row < column->rows; row++)
        if (!fl_column_get(column, row).data)
            return true;
    return false;
}

/* A batch that was read from a dataset may have nulls among its integers. Those stay null. */
static fl_status infer_schema(values_step *self, const fl_batch *values, fl_error *error) {
    fl_schema with_nulls = {0};
    fl_status status = FL_OK;
    for (int i = 0; status == FL_OK && i < fl_batch_column_count(values); i++) {
        const fl_column *column = fl_batch_column(values, i);
        if (fl_type_is_fixed(&column->type) && has_null_number(column))
            status = fl_schema_add(&with_nulls, fl_batch_name(values, i), &column->type, error);
    }
    if (status == FL_OK)
        status =
            fl_batch_infer_schema(&values, 1, (fl_names){0}, &with_nulls, &self->schema, error);
    fl_schema_free(&with_nulls);
    return status;
}

static fl_status copy_values(values_step *self, const fl_batch *values, fl_error *error) {
    self->rows = values->rows;
    FL_TRY(fl_batch_check_rows(values, error));
    FL_TRY(infer_schema(self, values, error));
    FL_TRY(create_columns(self, error));
    for (int i = 0; i < column_count(self); i++) {
        fl_array value;
        for (int64_t row = 0; fl_batch_value(values, i, row, &value); row++) {
            fl_schema_type(&self->schema, i)->nullable |= value.missing != NULL;
            FL_TRY(store(self, i, row, &value, error));
        }
        fl_vector_trim(&self->columns[i].packed);
    }
    return FL_OK;
}

fl_status fl_values_step_create(const fl_batch *values, fl_step **out, fl_error *error) {
    values_step *self = fl_step_allocate(&fl_values_class);
    if (!self)
        return FL_OUT_OF_MEMORY(error);
    return fl_step_publish(&self->base, copy_values(self, values, error), out);
}

static void destroy(fl_step *step) {
    values_step *self = (values_step *)step;
    for (int i = 0; self->columns && i < column_count(self); i++) {
        fl_column_free(&self->columns[i].array);
        fl_vector_free(&self->columns[i].packed);
        free(self->columns[i].starts);
    }
    free(self->columns);
    fl_schema_free(&self->schema);
}

static fl_status bind(const fl_step *step, const fl_bind_context *context, fl_schema *results,
                      fl_step_traits *traits, fl_error *error) {
    const values_step *self = (const values_step *)step;
    if (context->rows_vary)
        return FL_REFUSE(
            error, "the rows of a mix or a resample change from epoch to epoch, so they cannot "
                   "be given values by number; add the column before mixing or resampling");
    if (self->rows != context->rows)
        return FL_REFUSE(error, "there are %lld values for %lld rows", (long long)self->rows,
                         (long long)context->rows);
    return fl_schema_add_all(results, &self->schema, error);
}

/* ---- Running */

static fl_reader reader_from(const stored_column *column, int64_t offset) {
    const uint8_t *bytes = column->packed.data;
    return (fl_reader){.at = bytes + offset, .end = bytes + column->packed.size};
}

static fl_array unpack(const stored_column *column, const fl_type *type, int64_t row) {
    fl_reader in = reader_from(column, column->starts[row]);
    return fl_packed_read(&in, type);
}

static void gather_numbers(const fl_column *from, const fl_column *to, const fl_step_work *work) {
    for (int64_t i = 0; i < work->count; i++)
        memcpy(fl_column_slot(to, work->slots[i]), fl_column_slot(from, work->ids[i]),
               (size_t)from->row_bytes);
}

static fl_status gather_texts(const stored_column *from, fl_column *to, const fl_step_work *work,
                              fl_error *error) {
    for (int64_t first = 0; first < work->count; first += FL_TILE) {
        fl_bytes texts[FL_TILE];
        int64_t count = fl_min(work->count - first, FL_TILE);
        for (int64_t i = 0; i < count; i++) {
            fl_array value = unpack(from, &to->type, work->ids[first + i]);
            texts[i] = (fl_bytes){value.data, value.size};
        }
        FL_TRY(fl_column_set_strings(to, work->slots + first, texts, count, error));
    }
    return FL_OK;
}

static fl_status gather(const stored_column *from, fl_column *to, const fl_step_work *work,
                        fl_error *error) {
    if (to->type.dtype == FL_TEXT && to->type.ndim == 0)
        return gather_texts(from, to, work, error);
    if (to->dense && !from->array.missing) {
        gather_numbers(&from->array, to, work);
        return FL_OK;
    }
    for (int64_t i = 0; i < work->count; i++) {
        int64_t slot = work->slots[i], id = work->ids[i];
        FL_TRY(from->starts ? fl_packed_put(to, slot, unpack(from, &to->type, id), error)
                            : fl_column_copy_row(to, slot, &from->array, id, error));
    }
    return FL_OK;
}

/* Only a lack of memory can fail, so no row is at fault. */
static fl_status run(const fl_step *step, fl_step_work *work, fl_error *error) {
    const values_step *self = (const values_step *)step;
    work->done = -1;
    for (int i = 0; i < column_count(self); i++)
        if (work->outputs[i])
            FL_TRY(gather(&self->columns[i], work->outputs[i], work, error));
    return FL_OK;
}

/* ---- Saving */

/* A packed column is saved as ALL_PACKED and then its bytes. Release 0.1.0 saved each row by itself
 * instead, beginning with one of the other two numbers. */
enum { NULL_ROW, PRESENT_ROW, ALL_PACKED };

static void save(const fl_step *step, bool portable, fl_vector *out) {
    const values_step *self = (const values_step *)step;
    fl_schema_write(&self->schema, out);
    fl_write_number(out, self->rows);
    for (int i = 0; i < column_count(self); i++) {
        const stored_column *column = &self->columns[i];
        if (!column->starts) {
            fl_write_bytes(out, column->array.storage->data, column->array.storage->size);
        } else if (self->rows > 0) {
            fl_write_number(out, ALL_PACKED);
            fl_write_bytes(out, column->packed.data, column->packed.size);
        }
    }
}

static fl_status load_array(fl_reader *in, fl_column *array, fl_error *error) {
    size_t size;
    const void *bytes = fl_read_bytes(in, &size);
    if (in->failed || size != array->storage->size)
        return FL_DAMAGED_DATASET(error);
    memcpy(array->storage->data, bytes, size);
    for (int64_t row = 0; array->missing && row < array->rows; row++)
        if (((const uint8_t *)array->missing)[row] > 1)
            return FL_DAMAGED_DATASET(error);
    return FL_OK;
}

static fl_status load_packed(values_step *self, int index, fl_reader *in, fl_error *error) {
    stored_column *column = &self->columns[index];
    FL_TRY(fl_read_vector(in, &column->packed, error));
    FL_TRY(fl_reader_check(in, error));
    fl_vector_trim(&column->packed);
    fl_reader rows = reader_from(column, 0);
    for (int64_t row = 0; row < self->rows && !rows.failed; row++) {
        column->starts[row] = rows.at - (const uint8_t *)column->packed.data;
        fl_packed_read(&rows, fl_schema_type(&self->schema, index));
    }
    return fl_reader_check(&rows, error);
}

static fl_array read_present_row(fl_reader *in, const fl_type *type) {
    fl_array value = {.dtype = type->dtype, .ndim = type->ndim};
    for (int i = 0; i < value.ndim; i++) {
        value.shape[i] = fl_read_bounded(in, 0, FL_HUGE_SIZE);
        in->failed |= type->shape[i] != FL_UNEVEN && type->shape[i] != value.shape[i];
    }
    value.data = (void *)fl_read_bytes(in, &value.size);
    in->failed |= fl_dtype_is_number(value.dtype) &&
                  (size_t)fl_shape_bytes(value.dtype, value.ndim, value.shape) != value.size;
    return value;
}

static fl_status load_column(values_step *self, int index, fl_reader *in, fl_error *error) {
    if (!self->columns[index].starts)
        return load_array(in, &self->columns[index].array, error);
    for (int64_t row = 0; row < self->rows; row++) {
        int64_t form = fl_read_bounded(in, NULL_ROW, row == 0 ? ALL_PACKED : PRESENT_ROW);
        if (form == ALL_PACKED)
            return load_packed(self, index, in, error);
        fl_array value = {0};
        if (form == PRESENT_ROW)
            value = read_present_row(in, fl_schema_type(&self->schema, index));
        FL_TRY(fl_reader_check(in, error));
        FL_TRY(store(self, index, row, &value, error));
    }
    return FL_OK;
}

static fl_status load_values(values_step *self, fl_reader *in, fl_error *error) {
    FL_TRY(fl_schema_read(in, &self->schema, error));
    self->rows = fl_read_bounded(in, 0, FL_HUGE_SIZE);
    FL_TRY(create_columns(self, error));
    for (int i = 0; i < column_count(self); i++)
        FL_TRY(load_column(self, i, in, error));
    return FL_OK;
}

static fl_status load(fl_reader *in, fl_step **out, fl_error *error) {
    values_step *self = fl_step_allocate(&fl_values_class);
    if (!self)
        return FL_OUT_OF_MEMORY(error);
    return fl_step_publish(&self->base, load_values(self, in, error), out);
}

const fl_step_class fl_values_class = {
    .name = "values",
    .size = sizeof(values_step),
    .traits.needs_ids = true,
    .bind = bind,
    .run = run,
    .save = save,
    .load = load,
    .destroy = destroy,
};
