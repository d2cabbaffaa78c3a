/* Converts numbers of any shape to another type. After an image step it joins that step's pass. */
#include "column/nested.h"
#include "steps/image/image_step.h"

typedef struct cast {
    fl_step base;
    fl_dtype dtype;
} cast;

static fl_status configure(fl_step *step, fl_arguments *arguments, fl_error *error) {
    return fl_argument_dtype(arguments, true, &((cast *)step)->dtype, error);
}

static fl_status bind_type(const fl_step *step, fl_type *type, fl_error *error) {
    if (!fl_dtype_is_number(type->dtype))
        return FL_REFUSE(error, "it needs numbers, not %s%s", fl_dtype_name(type->dtype),
                         type->dtype == FL_BYTES ? "; put DecodeImage() before it" : "");
    type->dtype = ((const cast *)step)->dtype;
    type->pixels.is_normalised &= fl_dtype_is_float(type->dtype);
    type->nullable &= type->ndim > 0 || !fl_dtype_is_float(type->dtype);
    return FL_OK;
}

/* The canvas computes in float32, rounds once and does not check the range. An array that no image
 * step has made must keep its shape, which a canvas might reorder. */
static bool canvas_can_cast(const fl_type *from, fl_dtype to) {
    if (from->layout == FL_LAYOUT_UNKNOWN)
        return false;
    if (to == from->dtype || (from->dtype == FL_UINT16 && to == FL_FLOAT32))
        return true;
    bool is_small =
        from->dtype == FL_UINT8 || (from->dtype == FL_FLOAT32 && from->pixels.is_normalised);
    return is_small && fl_dtype_is_float(to) && to != FL_FLOAT64;
}

static fl_status bind(const fl_step *step, const fl_bind_context *context, fl_schema *results,
                      fl_step_traits *traits, fl_error *error) {
    FL_TRY(fl_bind_one_column(step, context, results, traits, error));
    traits->joins_chain =
        canvas_can_cast(fl_schema_type(context->inputs, 0), ((const cast *)step)->dtype);
    traits->keeps_time = ((const cast *)step)->dtype != FL_BOOL;
    return FL_OK;
}

static fl_status fold(const fl_step *step, fl_canvas *canvas, fl_random *random, fl_error *error) {
    canvas->format.dtype = ((const cast *)step)->dtype;
    return FL_OK;
}

static fl_status run(const fl_step *step, fl_step_work *work, fl_error *error) {
    fl_dtype dtype = ((const cast *)step)->dtype;
    for (; work->done < work->count; work->done++) {
        int64_t slot = work->slots[work->done];
        fl_array value = fl_column_get(work->inputs[0], slot);
        if (!value.data) {
            FL_TRY(fl_column_set_null(work->outputs[0], slot, error));
            continue;
        }
        if (value.dtype == FL_NESTED) {
            FL_TRY(fl_nested_convert(&value, (fl_number_change){dtype}, work->outputs[0], slot,
                                     error));
            continue;
        }
        fl_array out = value;
        out.dtype = dtype;
        out.missing = fl_dtype_is_float(dtype) ? NULL : value.missing;
        FL_TRY(fl_column_reserve_like(work->outputs[0], slot, &out, error));
        int64_t count = (int64_t)value.size / fl_dtype_size(value.dtype);
        int64_t converted = fl_cast(out.data, dtype, value.data, value.dtype, count, false);
        if (converted < count)
            return FL_FAIL(error, FL_ERROR_DATA, "Cast: %s cannot hold %.17g", fl_dtype_name(dtype),
                           fl_number_at(value.data, value.dtype, converted));
        if (value.missing && !out.missing)
            fl_fill_with_nan(&out, value.missing);
    }
    return FL_OK;
}

static fl_level_formula level_formula(const fl_step *step, int channel) {
    return (fl_level_formula){.deviation = 1};
}

const fl_image_step_class fl_cast_class = {
    FL_IMAGE_FAMILY_MEMBER("Cast", cast),
    .base.traits = {.takes_nulls = true, .takes_nested = true, .level_table = FL_ONE_LEVEL_TABLE},
    .base.level_formula = level_formula,
    .base.configure = configure,
    .base.bind = bind,
    .base.bind_type = bind_type,
    .base.run = run,
    .fold = fold,
};
