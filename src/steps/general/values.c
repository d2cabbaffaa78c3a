#include "steps/general/values.h"

#include <stdlib.h>

#include "base/numbers.h"
#include "column/batch.h"

extern const fl_step_class fl_values_class;

typedef struct values_step {
    fl_step base;
    int64_t rows;
    fl_schema schema;
    fl_column *columns;
} values_step;

static int column_count(const values_step *self) { return fl_schema_count(&self->schema); }

static fl_status create_columns(values_step *self, fl_error *error) {
    self->columns = calloc((size_t)column_count(self) + 1, sizeof *self->columns);
    if (!self->columns)
        return FL_OUT_OF_MEMORY(error);
    for (int i = 0; i < column_count(self); i++) {
        const fl_type *type = fl_schema_type(&self->schema, i);
        FL_TRY(fl_column_init(&self->columns[i], type, self->rows, fl_type_is_fixed(type), NULL,
                              error));
    }
    return FL_OK;
}

static fl_status copy_values(values_step *self, const fl_batch *values, fl_error *error) {
    self->rows = values->rows;
    FL_TRY(fl_batch_check_rows(values, error));
    FL_TRY(fl_batch_infer_schema(&values, 1, (fl_names){0}, NULL, &self->schema, error));
    FL_TRY(create_columns(self, error));
    for (int i = 0; i < column_count(self); i++) {
        fl_array value;
        for (int64_t row = 0; fl_batch_value(values, i, row, &value); row++)
            FL_TRY(fl_column_set(&self->columns[i], row, &value, error));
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
    for (int i = 0; self->columns && i < column_count(self); i++)
        fl_column_free(&self->columns[i]);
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

static bool are_dense(const fl_column *from, const fl_column *to) {
    return from->dense && to->dense;
}

static void gather(const fl_column *from, const fl_column *to, const fl_step_work *work) {
    for (int64_t i = 0; i < work->count; i++)
        memcpy(fl_column_slot(to, work->slots[i]), fl_column_slot(from, work->ids[i]),
               (size_t)from->row_bytes);
}

static fl_status run(const fl_step *step, fl_step_work *work, fl_error *error) {
    const values_step *self = (const values_step *)step;
    for (int i = 0; i < column_count(self); i++)
        if (work->outputs[i] && are_dense(&self->columns[i], work->outputs[i]))
            gather(&self->columns[i], work->outputs[i], work);
    for (; work->done < work->count; work->done++) {
        for (int i = 0; i < column_count(self); i++) {
            if (!work->outputs[i] || are_dense(&self->columns[i], work->outputs[i]))
                continue;
            /* Even text is copied, because the user may write to a batch. */
            fl_array value = fl_column_get(&self->columns[i], work->ids[work->done]);
            FL_TRY(fl_column_set(work->outputs[i], work->slots[work->done], &value, error));
        }
    }
    return FL_OK;
}

static void save_cell(const fl_array *value, fl_vector *out) {
    fl_write_number(out, value->data != NULL);
    if (!value->data)
        return;
    for (int i = 0; i < value->ndim; i++)
        fl_write_number(out, value->shape[i]);
    fl_write_bytes(out, value->data, value->size);
}

static fl_status load_cell(fl_reader *in, fl_column *column, int64_t row, fl_error *error) {
    if (!fl_read_bounded(in, 0, 1))
        return fl_reader_check(in, error);
    fl_array value = {.dtype = column->type.dtype, .ndim = column->type.ndim};
    for (int i = 0; i < value.ndim; i++)
        value.shape[i] = fl_read_bounded(in, 0, FL_HUGE_SIZE);
    value.data = (void *)fl_read_bytes(in, &value.size);
    in->failed |= fl_dtype_is_number(value.dtype) &&
                  (size_t)fl_shape_bytes(value.dtype, value.ndim, value.shape) != value.size;
    FL_TRY(fl_reader_check(in, error));
    return fl_column_set(column, row, &value, error);
}

static void save(const fl_step *step, bool portable, fl_vector *out) {
    const values_step *self = (const values_step *)step;
    fl_schema_write(&self->schema, out);
    fl_write_number(out, self->rows);
    for (const fl_column *column = self->columns; column < self->columns + column_count(self);
         column++) {
        if (column->dense)
            fl_write_bytes(out, column->storage->data, column->storage->size);
        for (int64_t row = 0; !column->dense && row < self->rows; row++) {
            fl_array value = fl_column_get(column, row);
            save_cell(&value, out);
        }
    }
}

static fl_status load_column(fl_reader *in, fl_column *column, fl_error *error) {
    for (int64_t row = 0; !column->dense && row < column->rows; row++)
        FL_TRY(load_cell(in, column, row, error));
    if (!column->dense)
        return FL_OK;
    size_t size;
    const void *bytes = fl_read_bytes(in, &size);
    if (in->failed || size != column->storage->size)
        return FL_DAMAGED_DATASET(error);
    memcpy(column->storage->data, bytes, size);
    return FL_OK;
}

static fl_status load_values(values_step *self, fl_reader *in, fl_error *error) {
    FL_TRY(fl_schema_read(in, &self->schema, error));
    self->rows = fl_read_bounded(in, 0, FL_HUGE_SIZE);
    FL_TRY(create_columns(self, error));
    for (int i = 0; i < column_count(self); i++)
        FL_TRY(load_column(in, &self->columns[i], error));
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
