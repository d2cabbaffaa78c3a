#include "steps/general/first_present.h"

extern const fl_step_class fl_first_present_class;

fl_status fl_first_present_create(fl_step **out, fl_error *error) {
    fl_step *step = fl_step_allocate(&fl_first_present_class);
    return step ? fl_step_publish(step, FL_OK, out) : FL_OUT_OF_MEMORY(error);
}

static bool is_string(const fl_type *type) {
    return type->ndim == 0 && (type->dtype == FL_TEXT || type->dtype == FL_BYTES);
}

static bool are_alike(const fl_type *first, const fl_type *other) {
    return first->dtype == other->dtype && first->ndim == other->ndim &&
           memcmp(first->shape, other->shape, (size_t)first->ndim * sizeof *first->shape) == 0 &&
           first->time.kind == other->time.kind && first->time.unit == other->time.unit;
}

static fl_label describe(const fl_type *type) {
    return type->time.kind == FL_NOT_TIME ? fl_type_label(type) : fl_time_label(type->time);
}

/* The inputs must have one type, except that text beside bytes counts as bytes. */
static fl_status bind(const fl_step *step, const fl_bind_context *context, fl_schema *results,
                      fl_step_traits *traits, fl_error *error) {
    const fl_schema *inputs = context->inputs;
    if (fl_schema_count(inputs) == 0)
        return FL_DAMAGED_DATASET(error);
    const fl_type *first = fl_schema_type(inputs, 0);
    fl_type result = *first;
    for (int i = 1; i < fl_schema_count(inputs); i++) {
        const fl_type *other = fl_schema_type(inputs, i);
        if (is_string(first) && is_string(other))
            result.dtype = other->dtype == FL_BYTES ? FL_BYTES : result.dtype;
        else if (!are_alike(first, other))
            return FL_REFUSE(error,
                             "\"%s\" names columns of two types: \"%s\" is %s, but \"%s\" is %s",
                             context->into, fl_schema_name(inputs, 0), describe(first).text,
                             fl_schema_name(inputs, i), describe(other).text);
        result.nullable |= other->nullable;
    }
    traits->takes_nulls = traits->keeps_time = true;
    return fl_schema_add(results, context->into, &result, error);
}

static fl_status choose_value(const fl_step_work *work, int64_t slot, fl_error *error) {
    fl_column *out = work->outputs[0];
    for (int i = 0; i < work->input_count; i++) {
        fl_array value = fl_column_get(work->inputs[i], slot);
        if (!value.data)
            continue;
        if (!is_string(&out->type))
            return fl_column_copy_row(out, slot, work->inputs[i], slot, error);
        fl_column_share(out, slot, value.owner, value.data, value.size);
        return FL_OK;
    }
    return fl_column_set_null(out, slot, error);
}

static fl_status run(const fl_step *step, fl_step_work *work, fl_error *error) {
    for (; work->done < work->count; work->done++)
        FL_TRY(choose_value(work, work->slots[work->done], error));
    return FL_OK;
}

static void save(const fl_step *step, bool portable, fl_vector *out) {}

static fl_status load(fl_reader *in, fl_step **out, fl_error *error) {
    return fl_first_present_create(out, error);
}

const fl_step_class fl_first_present_class = {
    .name = "first_present",
    .size = sizeof(fl_step),
    .bind = bind,
    .run = run,
    .save = save,
    .load = load,
};
