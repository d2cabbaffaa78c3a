/* Applies a preprocessor to one batch, on the calling thread. The steps are the same as in a
 * loader. There is no plan and no engine, so that a request takes only microseconds. */
#include <stdlib.h>

#include "column/batch.h"
#include "fitting/preprocessor.h"

typedef struct named_column {
    const char *name;
    fl_column column;
} named_column;

typedef struct request {
    fl_slots slots;
    named_column *columns; /* a name is NULL once its column has been joined to others */
    size_t count;
    const fl_batch *given; /* its columns come first in `columns`, and joined ones follow */
} request;

static fl_names names_of(const fl_batch *batch) { return fl_strings_view(&batch->names); }

/* Returns NULL if the request has no such column. */
static named_column *find(request *self, const char *name) {
    int column = fl_batch_find(self->given, name);
    if (column >= 0 && self->columns[column].name)
        return &self->columns[column];
    for (size_t i = (size_t)fl_batch_column_count(self->given); i < self->count; i++)
        if (self->columns[i].name && strcmp(self->columns[i].name, name) == 0)
            return &self->columns[i];
    return NULL;
}

/* Widens `type` to hold the value too. Whole numbers never become floats unless a float is among
 * them, since that could change a category. If no type holds both, setting the value will fail. */
static void widen(fl_type *type, const fl_array *value) {
    if (fl_dtype_is_number(type->dtype) && fl_dtype_is_number(value->dtype)) {
        bool is_huge = type->dtype == FL_UINT64 || value->dtype == FL_UINT64;
        type->dtype = fl_dtype_for_both(type->dtype, value->dtype);
        type->dtype = is_huge && type->dtype == FL_INT64 ? FL_UINT64 : type->dtype;
    }
    for (int i = 0; type->ndim == value->ndim && i < type->ndim; i++)
        if (type->shape[i] != value->shape[i])
            type->shape[i] = FL_UNEVEN;
}

/* Infers the type of a column whose values were given one by one. If every value is missing, the
 * type is float64, and the values become NaN. */
static fl_type type_of_cells(const fl_batch *batch, int column) {
    fl_type type = {.dtype = FL_FLOAT64};
    bool any_value = false, any_empty = false, any_null_list = false;
    fl_array value;
    for (int64_t row = 0; fl_batch_value(batch, column, row, &value); row++) {
        type.nullable |= !value.data || value.missing;
        any_null_list |= !value.data && value.ndim == 1;
        if (!value.data)
            continue;
        if (!any_value) {
            type.dtype = value.dtype;
            type.ndim = value.ndim;
            memcpy(type.shape, value.shape, sizeof type.shape);
        } else if (!fl_array_is_empty_list(&value)) {
            widen(&type, &value);
        }
        any_empty |= fl_array_is_empty_list(&value);
        any_value |= !fl_array_is_empty_list(&value);
    }
    if (any_null_list && !any_value)
        type = (fl_type){.dtype = type.dtype, .ndim = 1, .shape = {FL_UNEVEN}, .nullable = true};
    if (any_empty && type.ndim == 1)
        type.shape[0] = FL_UNEVEN;
    type.nullable &= type.ndim > 0 || !fl_dtype_is_float(type.dtype);
    return type;
}

static bool is_list_of_strings(const fl_array *value) {
    return value->ndim > 0 && !fl_dtype_is_number(value->dtype);
}

static fl_status take_column(const fl_batch *batch, int column, fl_column *out, fl_error *error) {
    const fl_column *given = fl_batch_column(batch, column);
    if (given->dense) {
        *out = *given;
        fl_buffer_retain(out->storage);
        return FL_OK;
    }
    bool is_open = batch->kind == FL_BATCH_OPEN;
    fl_type type = is_open ? type_of_cells(batch, column) : given->type;
    FL_TRY(fl_column_init(out, &type, batch->rows, fl_type_is_fixed(&type), NULL, error));
    fl_array value;
    for (int64_t row = 0; fl_batch_value(batch, column, row, &value); row++) {
        if (!value.data)
            FL_TRY(fl_column_set_null(out, row, error));
        else
            FL_TRY(is_open && !is_list_of_strings(&value)
                       ? fl_column_set(out, row, &value, error)
                       : fl_column_copy_row(out, row, given, row, error));
    }
    return FL_OK;
}

static int64_t count_null_rows(const fl_column *column, int64_t rows) {
    int64_t nulls = 0;
    for (int64_t row = 0; row < rows; row++)
        nulls += !fl_column_get(column, row).data;
    return nulls;
}

/* What a null list becomes depends on whether the lists have a fixed length. A request's few rows
 * cannot show that, so the column is given the shape that it had in fitting. If that is unknown,
 * lists are taken to be uneven. `length` is from fl_fitted_list_length. */
static fl_status shape_as_fitted(request *self, named_column *found, int64_t length,
                                 fl_error *error) {
    fl_column *column = &found->column;
    int64_t rows = self->slots.count;
    if (column->type.ndim > 1 || (column->type.ndim == 0 && length == 0))
        return FL_OK;
    /* A column of nothing but nulls has become NaNs, so its nulls are counted as they were given.
     */
    int given = column->type.ndim == 0 ? fl_batch_find(self->given, found->name) : -1;
    int64_t nulls = count_null_rows(given < 0 ? column : fl_batch_column(self->given, given), rows);
    if (nulls == 0 || (column->type.ndim == 0 && nulls < rows))
        return FL_OK;
    bool is_fixed = length > 0 && (nulls == rows || column->type.shape[0] == length);
    fl_type type = {.dtype = column->type.dtype,
                    .ndim = 1,
                    .shape = {is_fixed ? length : FL_UNEVEN},
                    .nullable = true};
    fl_column shaped;
    FL_TRY(fl_column_init(&shaped, &type, rows, false, NULL, error));
    fl_status status = FL_OK;
    for (int64_t row = 0; status == FL_OK && nulls < rows && row < rows; row++)
        if (fl_column_get(column, row).data)
            status = fl_column_copy_row(&shaped, row, column, row, error);
    fl_column_free(column);
    *column = shaped;
    return status;
}

/* Runs a step on one of its columns. An absent column, such as the label, is skipped. */
static fl_status replace_column(request *self, const fl_fitted *step, size_t index,
                                fl_error *error) {
    const char *name = fl_strings_view(&step->columns).items[index];
    named_column *found = find(self, name);
    if (!found)
        return FL_OK;
    if (fl_fitted_class_of(step)->takes_lists)
        FL_TRY(shape_as_fitted(self, found, fl_fitted_list_length(step, index), error));
    fl_type type = found->column.type;
    FL_TRY(fl_fitted_bind_column(step, index, &type, error));
    fl_column result;
    FL_TRY(fl_column_init(&result, &type, self->slots.count, fl_type_is_fixed(&type), NULL, error));
    fl_column_work work = {.state = fl_fitted_state(step, index),
                           .in = &found->column,
                           .out = &result,
                           .slots = self->slots};
    fl_status status = fl_fitted_class_of(step)->run_column(step, &work, error);
    fl_column_free(&found->column);
    found->column = result;
    if (fl_fitted_blame(step, name, status, error) != FL_OK)
        fl_error_prefix(error, "row %lld", (long long)work.done);
    return status;
}

static fl_status run_join(request *self, const fl_fitted *step, fl_column **parts,
                          fl_error *error) {
    fl_names names = fl_strings_view(&step->columns);
    const char *into = fl_concatenator_target(step);
    if (find(self, into))
        FL_TRY(fl_check_target(step, (fl_names){&into, 1}, error));
    fl_type joined = fl_concatenator_empty_type(step);
    for (size_t i = 0; i < names.count; i++) {
        named_column *found = find(self, names.items[i]);
        if (!found)
            return FL_FAIL(error, FL_ERROR_COLUMN, "Concatenator: the batch has no column \"%s\"",
                           names.items[i]);
        found->name = NULL;
        parts[i] = &found->column;
        FL_TRY(fl_concatenator_add_type(step, i, found->column.type, &joined, error));
    }
    named_column *made = &self->columns[self->count++];
    made->name = into;
    fl_column *result = &made->column;
    FL_TRY(fl_column_init(result, &joined, self->slots.count, true, NULL, error));
    fl_step_work work = {.count = self->slots.count,
                         .slots = self->slots.items,
                         .inputs = parts,
                         .outputs = &result};
    fl_status status = step->base.class->run(&step->base, &work, error);
    if (status != FL_OK)
        fl_error_prefix(error, "row %lld", (long long)work.done);
    return status;
}

static fl_status apply_step(request *self, const fl_fitted *step, fl_error *error) {
    size_t count = fl_strings_view(&step->columns).count;
    if (!step->is_fitted)
        return fl_refuse_unfitted(step, error);
    if (!fl_fitted_class_of(step)->joins_columns) {
        for (size_t i = 0; i < count; i++)
            FL_TRY(replace_column(self, step, i, error));
        return FL_OK;
    }
    fl_column **parts = (fl_column **)calloc(count + 1, sizeof(fl_column *));
    fl_status status = parts ? run_join(self, step, parts, error) : FL_OUT_OF_MEMORY(error);
    free((void *)parts);
    return status;
}

static fl_status hand_over(request *self, fl_batch *result, fl_error *error) {
    result->kind = FL_BATCH_FINISHED;
    for (named_column *made = self->columns; made < self->columns + self->count; made++) {
        for (int64_t row = 0; made->name && made->column.type.nullable && row < result->rows;
             row++) {
            if (!fl_column_lacks_number(&made->column, row))
                continue;
            fl_refuse_null(&made->column, made->name, error);
            fl_error_prefix(error, "row %lld", (long long)row);
            return FL_ERROR_DATA;
        }
        if (made->name)
            FL_TRY(fl_batch_adopt(result, made->name, &made->column, error));
    }
    return FL_OK;
}

static fl_status serve(request *self, const fl_preprocessor *preprocessor, const fl_batch *batch,
                       fl_batch *result, fl_error *error) {
    for (int i = 0; i < fl_batch_column_count(batch); i++) {
        named_column *taken = &self->columns[self->count++];
        taken->name = names_of(batch).items[i];
        fl_status status = take_column(batch, i, &taken->column, error);
        if (status != FL_OK) {
            fl_error_prefix(error, "column \"%s\"", taken->name);
            return status;
        }
    }
    for (size_t i = 0; i < preprocessor->count; i++)
        FL_TRY(apply_step(self, preprocessor->steps[i], error));
    return hand_over(self, result, error);
}

fl_status fl_preprocessor_transform_batch(const fl_preprocessor *preprocessor,
                                          const fl_batch *batch, fl_batch **out, fl_error *error) {
    FL_TRY(fl_batch_check_rows(batch, error));
    int64_t *slots = calloc((size_t)batch->rows + 1, sizeof *slots);
    request self = {
        {slots, batch->rows},
        calloc((size_t)fl_batch_column_count(batch) + preprocessor->count, sizeof(named_column)),
        .given = batch};
    for (int64_t row = 0; slots && row < batch->rows; row++)
        slots[row] = row;
    fl_batch *result = NULL;
    fl_status status = slots && self.columns ? fl_batch_create(batch->rows, &result, error)
                                             : FL_OUT_OF_MEMORY(error);
    if (status == FL_OK)
        status = serve(&self, preprocessor, batch, result, error);
    for (size_t i = 0; i < self.count; i++)
        fl_column_free(&self.columns[i].column);
    free(self.columns);
    free(slots);
    if (status == FL_OK)
        *out = result;
    else
        fl_batch_release(result);
    return status;
}
