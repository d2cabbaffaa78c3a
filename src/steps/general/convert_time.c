#include "steps/general/convert_time.h"

#include "column/nested.h"

extern const fl_step_class fl_convert_time_class;

typedef struct convert_time {
    fl_step base;
    fl_time_unit from, to;
    fl_dtype dtype;
} convert_time;

fl_status fl_convert_time_step_create(fl_time_unit from, fl_time_unit to, fl_dtype dtype,
                                      fl_step **out, fl_error *error) {
    convert_time *self = fl_step_allocate(&fl_convert_time_class);
    if (!self)
        return FL_OUT_OF_MEMORY(error);
    self->from = from;
    self->to = to;
    self->dtype = dtype;
    *out = &self->base;
    return FL_OK;
}

static fl_status bind(const fl_step *step, const fl_bind_context *context, fl_schema *results,
                      fl_step_traits *traits, fl_error *error) {
    const convert_time *self = (const convert_time *)step;
    for (int i = 0; i < fl_schema_count(context->inputs); i++) {
        fl_type type = *fl_schema_type(context->inputs, i);
        if (type.dtype != self->dtype && (type.dtype != FL_INT32 || self->dtype != FL_INT64))
            return FL_DAMAGED_DATASET(error);
        type.dtype = self->dtype;
        type.time.unit = self->to;
        FL_TRY(fl_schema_add(results, fl_schema_name(context->inputs, i), &type, error));
    }
    return FL_OK;
}

static fl_status convert_row(const convert_time *self, const fl_column *in, fl_column *out,
                             int64_t slot, fl_error *error) {
    fl_array value = fl_column_get(in, slot), result = value;
    if (!value.data)
        return fl_column_set_null(out, slot, error);
    if (value.dtype == FL_NESTED)
        return fl_nested_convert(&value, (fl_number_change){self->dtype, self->from, self->to}, out,
                                 slot, error);
    result.dtype = self->dtype;
    FL_TRY(fl_column_reserve_like(out, slot, &result, error));
    fl_cast(result.data, result.dtype, value.data, value.dtype,
            (int64_t)value.size / fl_dtype_size(value.dtype), true);
    return fl_time_convert(&result, self->from, self->to, error);
}

static fl_status run(const fl_step *step, fl_step_work *work, fl_error *error) {
    for (; work->done < work->count; work->done++)
        for (int i = 0; i < work->input_count; i++)
            if (work->outputs[i])
                FL_TRY(convert_row((const convert_time *)step, work->inputs[i], work->outputs[i],
                                   work->slots[work->done], error));
    return FL_OK;
}

static void save(const fl_step *step, bool portable, fl_vector *out) {
    const convert_time *self = (const convert_time *)step;
    fl_write_number(out, self->from);
    fl_write_number(out, self->to);
    fl_write_number(out, self->dtype);
}

static fl_status load(fl_reader *in, fl_step **out, fl_error *error) {
    fl_time_unit from = (fl_time_unit)fl_read_bounded(in, FL_DAYS, FL_NANOSECONDS);
    fl_time_unit to = (fl_time_unit)fl_read_bounded(in, from, FL_NANOSECONDS);
    fl_dtype dtype = (fl_dtype)fl_read_bounded(in, FL_BOOL, FL_FLOAT64);
    return fl_convert_time_step_create(from, to, dtype, out, error);
}

const fl_step_class fl_convert_time_class = {
    .name = "convert time",
    .size = sizeof(convert_time),
    .traits = {.takes_nulls = true,
               .takes_nested = true,
               .is_columnwise = true,
               .keeps_time = true},
    .bind = bind,
    .run = run,
    .save = save,
    .load = load,
};
