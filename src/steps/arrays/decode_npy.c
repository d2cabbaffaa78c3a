/* Reads each row's bytes as an .npy file. Alone, it gives the array as NumPy would. Image steps
 * that follow it join its pass, and read their crop straight from the file's bytes. */
#include "base/input_limits.h"
#include "base/json.h"
#include "formats/npy/npy.h"
#include "steps/image/painter.h"

typedef struct decode_npy {
    fl_step base;
    fl_type type; /* Its dtype and its shape are those given, if they were. */
    bool has_dtype, has_shape;
} decode_npy;

static fl_status read_shape(fl_type *type, const json_t *shape, fl_error *error) {
    bool valid = json_is_array(shape) && json_array_size(shape) < FL_MAX_DIMS;
    for (; valid && (size_t)type->ndim < json_array_size(shape); type->ndim++) {
        const json_t *item = json_array_get(shape, (size_t)type->ndim);
        int64_t length = json_is_null(item) ? FL_UNEVEN : json_integer_value(item);
        valid = json_is_null(item) || (json_is_integer(item) && length >= 0 && length <= INT32_MAX);
        type->shape[type->ndim] = length;
    }
    return valid ? FL_OK
                 : FL_REFUSE(error, "shape must be up to %d lengths, with None for one that varies",
                             FL_MAX_DIMS - 1);
}

static fl_status configure(fl_step *step, fl_arguments *arguments, fl_error *error) {
    decode_npy *self = (decode_npy *)step;
    self->has_dtype = fl_argument_is_given(arguments, "dtype");
    self->has_shape = fl_argument_is_given(arguments, "shape");
    step->traits.is_unsettled = !self->has_dtype || !self->has_shape;
    if (self->has_shape)
        FL_TRY(read_shape(&self->type, json_object_get(arguments->remaining, "shape"), error));
    json_object_del(arguments->remaining, "shape");
    return fl_argument_dtype(arguments, false, &self->type.dtype, error);
}

/* The limit applies to the array in the step's dtype, and to the other axes of an empty array. */
static fl_status parse(const decode_npy *self, fl_bytes file, fl_npy_header *out, fl_error *error) {
    if (file.size >= 4 && memcmp(file.data, "PK\3\4", 4) == 0)
        return FL_FAIL(
            error, FL_ERROR_DATA,
            "it is a ZIP archive, such as an .npz, and not an .npy file; save each array "
            "with numpy.save");
    FL_TRY(fl_npy_parse(file, (int64_t)file.size, out, error));
    if (out->ndim == FL_MAX_DIMS)
        return FL_FAIL(error, FL_ERROR_DATA, "its array has over %d dimensions", FL_MAX_DIMS - 1);
    int64_t size = fl_dtype_size(self->has_dtype ? self->type.dtype : out->dtype);
    for (int axis = 0; axis < out->ndim; axis++)
        size = fl_size_product(size, fl_max(out->shape[axis], 1));
    return fl_limit_check(FL_LIMIT_ROW, size, "its array", error);
}

/* ---- The type */

static fl_status inspect_sample(const fl_step *step, fl_bytes file, fl_array *out,
                                fl_error *error) {
    const decode_npy *self = (const decode_npy *)step;
    fl_npy_header header;
    FL_TRY(parse(self, file, &header, error));
    *out = (fl_array){.dtype = header.dtype, .ndim = self->has_shape ? 0 : header.ndim};
    memcpy(out->shape, header.shape, sizeof out->shape);
    return FL_OK;
}

static void write_settled(const fl_step *step, const fl_type *seen, fl_vector *json) {
    const decode_npy *self = (const decode_npy *)step;
    const fl_type *shaped = self->has_shape ? &self->type : seen;
    fl_vector_print(json, "{\"dtype\": \"%s\", \"shape\": [",
                    fl_dtype_name(self->has_dtype ? self->type.dtype : seen->dtype));
    for (int axis = 0; axis < shaped->ndim; axis++) {
        if (axis > 0)
            fl_vector_print(json, ", ");
        if (shaped->shape[axis] == FL_UNEVEN)
            fl_vector_print(json, "null");
        else
            fl_vector_print(json, "%lld", (long long)shaped->shape[axis]);
    }
    fl_vector_print(json, "]}");
}

static fl_type result_type(const decode_npy *self) {
    fl_type type = self->type;
    type.pixels.is_raw = type.ndim >= 2 && !fl_holds_colours(&type);
    return type;
}

static fl_status bind_type(const fl_step *step, fl_type *type, fl_error *error) {
    if (type->dtype != FL_BYTES || type->ndim != 0)
        return FL_REFUSE(
            error, "it needs the bytes of .npy files, not %s%s", fl_type_label(type).text,
            type->dtype == FL_TEXT ? "; if those are paths or URLs, put Download() before it" : "");
    if (step->traits.is_unsettled)
        return FL_REFUSE(error, "it cannot look at the rows here; pass it dtype and shape");
    *type = result_type((const decode_npy *)step);
    return FL_OK;
}

static fl_status bind(const fl_step *step, const fl_bind_context *context, fl_schema *results,
                      fl_step_traits *traits, fl_error *error) {
    traits->is_heavy = ((const decode_npy *)step)->type.ndim >= 2;
    return fl_bind_one_column(step, context, results, traits, error);
}

/* ---- Rows */

/* A file's array. The fields that follow `value` hold what it points to. */
typedef struct stored_array {
    fl_array value;
    int64_t strides[FL_MAX_DIMS];
    fl_buffer *swapped;  /* The numbers in this machine's byte order, or NULL if they were. */
    fl_column converted; /* The numbers in C order and in the step's dtype, if they were not. */
} stored_array;

/* It is inlined for each size, so that the loop is vectorised. */
static inline void swap_bytes(uint8_t *restrict out, const uint8_t *restrict in, size_t total,
                              size_t size) {
    for (size_t number = 0; number < total; number += size)
        for (size_t i = 0; i < size; i++)
            out[number + i] = in[number + size - 1 - i];
}

static fl_status make_little_endian(stored_array *array, fl_budget *budget, fl_error *error) {
    fl_array *value = &array->value;
    FL_TRY(fl_buffer_create(budget, (int64_t)value->size, &array->swapped, error));
    switch (fl_dtype_size(value->dtype)) {
    case 2: swap_bytes(array->swapped->data, value->data, value->size, 2); break;
    case 4: swap_bytes(array->swapped->data, value->data, value->size, 4); break;
    default: swap_bytes(array->swapped->data, value->data, value->size, 8); break;
    }
    value->data = array->swapped->data;
    return FL_OK;
}

static fl_status open_array(const decode_npy *self, fl_array file, fl_budget *budget,
                            stored_array *out, fl_error *error) {
    if (!file.data)
        return FL_FAIL(error, FL_ERROR_DATA, "the array is missing");
    fl_npy_header header;
    FL_TRY(parse(self, (fl_bytes){file.data, file.size}, &header, error));
    out->value = (fl_array){.dtype = header.dtype,
                            .ndim = header.ndim,
                            .data = (uint8_t *)file.data + header.data_offset,
                            .size = (size_t)header.data_size};
    memcpy(out->value.shape, header.shape, sizeof header.shape);
    if (header.data_size == 0)
        return FL_OK;
    if (header.is_fortran_order) {
        out->strides[0] = fl_dtype_size(header.dtype);
        for (int axis = 1; axis < header.ndim; axis++)
            out->strides[axis] = out->strides[axis - 1] * header.shape[axis - 1];
        out->value.strides = out->strides;
    }
    return header.is_big_endian ? make_little_endian(out, budget, error) : FL_OK;
}

static fl_status store(fl_column *column, int64_t slot, const fl_array *value, fl_error *error) {
    fl_status status = fl_column_set(column, slot, value, error);
    if (status == FL_ERROR_DATA && value->dtype != column->type.dtype)
        fl_error_append(error, "; for files of several dtypes, pass DecodeNpy a dtype that holds "
                               "them all");
    return status;
}

/* The image steps take an image of any size, so only the other axes must be as the type says. */
static fl_status paint(const decode_npy *self, stored_array *array, fl_painter *painter,
                       fl_error *error) {
    fl_type type = result_type(self), any_shape = type;
    fl_array value = array->value;
    if (value.strides || value.dtype != type.dtype || value.ndim != type.ndim) {
        for (int axis = 0; axis < type.ndim; axis++)
            any_shape.shape[axis] = FL_UNEVEN;
        FL_TRY(
            fl_column_init(&array->converted, &any_shape, 1, false, painter->work->budget, error));
        FL_TRY(store(&array->converted, 0, &value, error));
        value = fl_column_get(&array->converted, 0);
    }
    fl_image first;
    FL_TRY(fl_open_array(&type, &value, &first, &painter->frames, error));
    return fl_paint_frames(painter, first, error);
}

static bool has_other_lengths(const fl_array *value, const fl_type *type) {
    bool differs = false;
    for (int axis = 0; value->ndim == type->ndim && axis < type->ndim; axis++)
        differs |= type->shape[axis] != FL_UNEVEN && type->shape[axis] != value->shape[axis];
    return differs;
}

static fl_status decode_row(fl_painter *painter, fl_error *error) {
    const fl_step_work *work = painter->work;
    const decode_npy *self = (const decode_npy *)work->chain[0].step;
    stored_array array = {0};
    fl_status status = open_array(self, fl_column_get(work->inputs[0], painter->slot), work->budget,
                                  &array, error);
    if (status == FL_OK)
        status = work->chain_length > 1
                     ? paint(self, &array, painter, error)
                     : store(work->outputs[0], painter->slot, &array.value, error);
    if (status == FL_ERROR_DATA && has_other_lengths(&array.value, &self->type))
        fl_error_append(error, "; if the shape varies, pass DecodeNpy a shape with None for each "
                               "length that does");
    fl_buffer_release(array.swapped);
    fl_column_free(&array.converted);
    return status;
}

static fl_status run(const fl_step *step, fl_step_work *work, fl_error *error) {
    return fl_paint_rows(work, decode_row, error);
}

const fl_step_class fl_decode_npy_class = {
    .name = "DecodeNpy",
    .size = sizeof(decode_npy),
    .traits = {.runs_chain_of = FL_IMAGE_FAMILY},
    .configure = configure,
    .inspect_sample = inspect_sample,
    .write_settled = write_settled,
    .bind = bind,
    .bind_type = bind_type,
    .run = run,
};
