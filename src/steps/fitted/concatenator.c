/* Concatenator joins the numbers of several columns into one column, a tile of rows at a time. */
#include <math.h>

#include "base/numbers.h"
#include "steps/fitted/fitted.h"

typedef struct concatenator {
    fl_fitted base;
    const char *into; /* borrowed from the step's options */
    fl_dtype dtype;
} concatenator;

const char *fl_concatenator_target(const fl_fitted *step) {
    return ((const concatenator *)step)->into;
}

static fl_status configure(fl_step *step, fl_arguments *arguments, fl_error *error) {
    concatenator *self = (concatenator *)step;
    self->into = json_string_value(fl_argument_json(arguments, "into"));
    self->dtype = FL_FLOAT32;
    return self->into ? fl_argument_dtype(arguments, false, &self->dtype, error)
                      : FL_REFUSE(error, "into must be the name of the new column");
}

static bool suits(const fl_fitted *step, const fl_type *type) { return type->ndim <= 1; }

static int64_t items_in(const fl_type *type) {
    return fl_shape_bytes(FL_UINT8, type->ndim, type->shape);
}

static fl_status learn(const fl_fitted *step, const fl_type *type, fl_summary *summary,
                       json_t *entry, fl_error *error) {
    return type ? fl_entry_set(entry, "width", json_integer(items_in(type)), error) : FL_OK;
}

/* The state is the column's width, or 0 if that is not known. */
static fl_status recall(fl_fitted *step, const json_t *entry, void *state, fl_error *error) {
    *(int64_t *)state = json_integer_value(json_object_get(entry, "width"));
    return FL_OK;
}

static fl_status check_column(const fl_fitted *step, const void *state, fl_type *type,
                              fl_error *error) {
    int64_t width = *(const int64_t *)state;
    return width == 0 || width == items_in(type)
               ? FL_OK
               : FL_REFUSE(error, "it was fitted on %lld numbers in a row, not on %s",
                           (long long)width, fl_type_label(type).text);
}

fl_type fl_concatenator_empty_type(const fl_fitted *step) {
    return (fl_type){.dtype = ((const concatenator *)step)->dtype, .ndim = 1};
}

fl_status fl_concatenator_add_type(const fl_fitted *step, size_t column, fl_type type,
                                   fl_type *joined, fl_error *error) {
    FL_TRY(fl_fitted_bind_column(step, column, &type, error));
    joined->shape[0] = fl_min(joined->shape[0] + items_in(&type), FL_HUGE_SIZE);
    return FL_OK;
}

static fl_status bind(const fl_step *step, const fl_bind_context *context, fl_schema *results,
                      fl_step_traits *traits, fl_error *error) {
    const fl_schema *inputs = context->inputs;
    const concatenator *self = (const concatenator *)step;
    if ((size_t)fl_schema_count(inputs) != fl_strings_view(&self->base.columns).count)
        return FL_DAMAGED_DATASET(error);
    fl_type joined = fl_concatenator_empty_type(&self->base);
    for (int i = 0; i < fl_schema_count(inputs); i++)
        FL_TRY(fl_concatenator_add_type(&self->base, (size_t)i, *fl_schema_type(inputs, i), &joined,
                                        error));
    return fl_schema_add(results, self->into, &joined, error);
}

/* One column's place in a tile of rows. */
typedef struct stripe {
    fl_dtype dtype;
    uint8_t *const *rows;
    int64_t offset;
    fl_slots tile; /* a failing row shortens this, so that it ends before that row */
} stripe;

static fl_status refuse(stripe *to, int64_t row, double value, fl_error *error) {
    to->tile.count = row;
    if (isnan(value))
        return FL_FAIL(error, FL_ERROR_DATA,
                       "it has a null, which %s cannot hold; put SimpleImputer first",
                       fl_dtype_name(to->dtype));
    return FL_FAIL(error, FL_ERROR_DATA, "%s cannot hold %.17g", fl_dtype_name(to->dtype), value);
}

static inline void spread(const stripe *to, const uint8_t *values, int64_t count, size_t size) {
    uint8_t *const *rows = to->rows;
    for (int64_t i = 0, offset = to->offset; i < count; i++)
        // NOLINTNEXTLINE(clang-analyzer-core.*): a tile only shrinks, so every row is set
        memcpy(rows[i] + offset, values + (size_t)i * size, size);
}

static fl_status copy_numbers(stripe *to, const fl_column *column, fl_error *error) {
    double room[FL_TILE], converted[FL_TILE];
    bool is_float = fl_dtype_is_float(to->dtype),
         has_nulls = fl_column_any_missing(column, to->tile);
    const void *values = has_nulls && is_float ? fl_tile_get_reals(column, to->tile, room)
                                               : fl_tile_get(column, to->tile, room);
    fl_dtype dtype = has_nulls && is_float ? FL_FLOAT64 : column->type.dtype;
    int64_t present = has_nulls && !is_float ? 0 : to->tile.count;
    while (present < to->tile.count && !column->missing[to->tile.items[present]])
        present++;
    int64_t count =
        fl_min(fl_cast(converted, to->dtype, values, dtype, present, true), to->tile.count);
    size_t size = (size_t)fl_dtype_size(to->dtype);
    if (size == sizeof(float))
        spread(to, (const uint8_t *)converted, count, sizeof(float));
    else
        spread(to, (const uint8_t *)converted, count, size);
    return count == to->tile.count
               ? FL_OK
               : refuse(to, count, count < present ? fl_number_at(values, dtype, count) : NAN,
                        error);
}

static fl_status copy_rows(stripe *to, const fl_column *column, fl_error *error) {
    int64_t items = items_in(&column->type);
    for (int64_t i = 0; i < to->tile.count; i++) {
        fl_array row = fl_column_get(column, to->tile.items[i]);
        fl_array out = {to->dtype, .data = to->rows[i] + to->offset,
                        .size = (size_t)(items * fl_dtype_size(to->dtype))};
        if (!row.data && !fl_dtype_is_float(to->dtype))
            return refuse(to, i, NAN, error);
        if (!row.data)
            fl_fill_with_nan(&out, NULL);
        int64_t count =
            row.data ? fl_cast(out.data, to->dtype, row.data, row.dtype, items, true) : items;
        if (count < items)
            return refuse(to, i, fl_number_at(row.data, row.dtype, count), error);
    }
    return FL_OK;
}

static fl_status run(const fl_step *step, fl_step_work *work, fl_error *error) {
    const concatenator *self = (const concatenator *)step;
    fl_names columns = fl_strings_view(&self->base.columns);
    fl_column *out = work->outputs[0];
    fl_status status = FL_OK;
    while (work->done < work->count && status == FL_OK) {
        uint8_t *rows[FL_TILE];
        stripe to = {self->dtype, rows, 0,
                     fl_tile_from((fl_slots){work->slots, work->count}, work->done)};
        for (int64_t i = 0; i < to.tile.count; i++)
            FL_TRY(fl_column_reserve(out, to.tile.items[i], out->type.shape, (void **)&rows[i],
                                     error));
        for (size_t i = 0; i < columns.count; i++) {
            const fl_column *column = work->inputs[i];
            fl_status own = (column->type.ndim == 0 ? copy_numbers : copy_rows)(&to, column, error);
            status =
                own == FL_OK ? status : fl_fitted_blame(&self->base, columns.items[i], own, error);
            to.offset += items_in(&column->type) * fl_dtype_size(self->dtype);
        }
        work->done += to.tile.count;
    }
    return status;
}

const fl_fitted_class fl_concatenator_class = {
    .base = {FL_FITTED_STEP("Concatenator", concatenator), .traits.joins_inputs = true,
             .configure = configure, .bind = bind, .run = run},
    .joins_columns = true,
    .state_size = sizeof(int64_t),
    .objection = fl_reals_objection,
    .suits = suits,
    .learn = learn,
    .recall = recall,
    .bind_column = check_column,
};
