/* Infers a schema from the values that a caller has put in open batches. */
#include "column/infer.h"

#include <string.h>

#include "column/batch.h"

fl_status fl_type_guess_observe(fl_type_guess *guess, const fl_array *value, fl_error *error) {
    fl_type *type = &guess->type;
    if (!value->data) {
        guess->any_missing = true;
        return FL_OK;
    }
    if (value->dtype == FL_NESTED) {
        guess->any_nested = true;
        return FL_OK;
    }
    if (fl_array_is_empty_list(value)) {
        guess->any_empty = true;
        if (!guess->any_value)
            *type = (fl_type){
                .dtype = value->dtype, .ndim = 1, .even_within_batch = type->even_within_batch};
        return FL_OK;
    }
    if (!guess->any_value) {
        guess->any_value = true;
        type->dtype = value->dtype;
        type->ndim = value->ndim;
        memcpy(type->shape, value->shape, (size_t)value->ndim * sizeof *type->shape);
        return FL_OK;
    }
    bool numbers = fl_dtype_is_number(type->dtype) && fl_dtype_is_number(value->dtype);
    if ((!numbers && type->dtype != value->dtype) || type->ndim != value->ndim)
        return FL_FAIL(error, FL_ERROR_DATA, "one row is %s and another is %s",
                       fl_type_label(type).text,
                       fl_format_type(value->dtype, value->ndim, value->shape).text);
    type->dtype = fl_dtype_for_both(type->dtype, value->dtype);
    for (int i = 0; i < type->ndim; i++)
        if (type->shape[i] != value->shape[i])
            type->shape[i] = FL_UNEVEN;
    return FL_OK;
}

fl_status fl_type_guess_admit_nested(fl_type_guess *guess, fl_error *error) {
    fl_type *type = &guess->type;
    if (!guess->any_nested)
        return FL_OK;
    if (!guess->any_value)
        *type = (fl_type){.dtype = FL_NESTED};
    else if (type->dtype == FL_OBJECT || (type->ndim > 0 && fl_dtype_is_number(type->dtype)))
        type->may_be_nested = true;
    else
        return FL_FAIL(error, FL_ERROR_DATA, "one row is %s and another is nested",
                       fl_type_label(type).text);
    for (int i = 0; i < type->ndim; i++)
        type->shape[i] = FL_UNEVEN;
    type->even_within_batch = false;
    return FL_OK;
}

void fl_type_loosen_like(fl_type *type, const fl_type *input) {
    type->may_be_nested = true;
    int channels_at = fl_channel_axis(type);
    for (int i = 0; i < type->ndim; i++)
        if (input->shape[i] == FL_UNEVEN && (i != channels_at || i == 0))
            type->shape[i] = FL_UNEVEN;
}

/* A few sample rows of a nested column do not show which kinds of row it has: they may all be
 * empty, or all be arrays, or all be nested. A result that replaces such a column is therefore
 * ready for every kind of row that the column has. */
static void follow_nested_input(const fl_type_guess *guess, const fl_type *input, fl_type *type) {
    bool has_items = guess->any_value && (type->ndim == 0 || type->shape[0] != 0);
    if (!has_items && !guess->any_nested && !fl_dtype_is_number(input->dtype)) {
        *type = (fl_type){.dtype = FL_OBJECT, .may_be_nested = true};
    } else if (!has_items && (!guess->any_value || type->ndim == input->ndim)) {
        *type = *input;
        type->time = (fl_time){0};
    } else if (type->ndim == input->ndim && !fl_type_is_fixed(type) && !type->even_within_batch &&
               (type->ndim > 0 || type->dtype == FL_OBJECT)) {
        fl_type_loosen_like(type, input);
    }
}

static void note_sampled_channels(fl_type *type) {
    bool are_last = fl_has_channels_last(type);
    int64_t channels = type->shape[type->ndim - (are_last ? 1 : 3)];
    if (channels < 1 || channels > FL_MOST_CHANNELS)
        return;
    type->pixels.sampled_channels = (uint16_t)channels;
    type->pixels.sampled_channels_last = are_last;
}

/* Makes every dimension uneven, except the channels of an 8-bit image. Other arrays may well not be
 * images, so their channels are only noted, in case an image step follows. */
static void forget_shape(fl_type *type) {
    int channels_at = fl_channel_axis(type);
    if (channels_at < 0 && (type->ndim == 3 || type->ndim == 4))
        note_sampled_channels(type);
    for (int i = 0; i < type->ndim; i++)
        if (i != channels_at)
            type->shape[i] = FL_UNEVEN;
}

/* Returns the type of the input with this name, if that has a fixed shape and can be null. */
static const fl_type *find_nullable(const fl_schema *inputs, const char *name) {
    int column = inputs ? fl_schema_find(inputs, name) : -1;
    const fl_type *type = column < 0 ? NULL : fl_schema_type(inputs, column);
    return type && type->nullable && fl_type_is_fixed(type) ? type : NULL;
}

static fl_status infer_type(const fl_batch *const *batches, size_t count, const char *name,
                            bool uneven, const fl_schema *inputs, fl_type *out, fl_error *error) {
    fl_type_guess guess = {.type = {.dtype = FL_OBJECT, .even_within_batch = true}};
    for (size_t i = 0; i < count; i++) {
        int column = fl_batch_find(batches[i], name);
        if (column < 0)
            return FL_FAIL(error, FL_ERROR_DATA, "some rows have it and some do not");
        const fl_column *values = fl_batch_column(batches[i], column);
        guess.type.even_within_batch &= values->dense;
        /* Every row of a dense column has the same type, so look once, even if there are no
         * rows. */
        for (int64_t row = 0; row < (values->dense ? 1 : batches[i]->rows); row++) {
            fl_array value = fl_column_get(values, row);
            fl_batch_value(batches[i], column, row, &value);
            FL_TRY(fl_type_guess_observe(&guess, &value, error));
        }
    }
    if (guess.any_empty && guess.type.ndim == 0)
        return FL_FAIL(error, FL_ERROR_DATA, "one row is %s and another is an empty list",
                       fl_type_label(&guess.type).text);
    const fl_type *replaced = find_nullable(inputs, name);
    /* Lists beside a null have one length only by chance, unless an input says otherwise. */
    if (guess.any_empty || (guess.any_missing && guess.type.ndim == 1 && !replaced))
        guess.type.shape[0] = FL_UNEVEN;
    if (uneven)
        forget_shape(&guess.type);
    FL_TRY(fl_type_guess_admit_nested(&guess, error));
    int input = inputs ? fl_schema_find(inputs, name) : -1;
    if (input >= 0 && fl_type_holds_nested(fl_schema_type(inputs, input)))
        follow_nested_input(&guess, fl_schema_type(inputs, input), &guess.type);
    if (replaced && !guess.any_value && !guess.any_empty)
        guess.type = *replaced;
    guess.type.nullable = replaced && fl_type_is_fixed(&guess.type);
    if (guess.any_missing && fl_type_is_fixed(&guess.type) && !replaced)
        return FL_FAIL(error, FL_ERROR_DATA, "it is %s, so no row's value can be missing",
                       fl_type_label(&guess.type).text);
    guess.type.even_within_batch &= !fl_type_is_fixed(&guess.type);
    *out = guess.type;
    return FL_OK;
}

static fl_status infer_types(const fl_batch *const *batches, size_t count, const fl_strings *uneven,
                             const fl_schema *inputs, fl_schema *schema, fl_error *error) {
    for (size_t i = 0; i < count; i++) {
        for (int column = 0; column < fl_batch_column_count(batches[i]); column++) {
            const char *name = fl_batch_name(batches[i], column);
            if (fl_schema_find(schema, name) >= 0)
                continue;
            fl_type type;
            fl_status status = infer_type(batches, count, name, fl_strings_find(uneven, name) >= 0,
                                          inputs, &type, error);
            if (status != FL_OK) {
                fl_error_prefix(error, "column \"%s\"", name);
                return status;
            }
            FL_TRY(fl_schema_add(schema, name, &type, error));
        }
    }
    return FL_OK;
}

fl_status fl_batch_infer_schema(const fl_batch *const *batches, size_t count, fl_names uneven,
                                const fl_schema *inputs, fl_schema *schema, fl_error *error) {
    fl_strings searchable = {0};
    fl_status status = fl_strings_add_all(&searchable, uneven, error);
    if (status == FL_OK)
        status = infer_types(batches, count, &searchable, inputs, schema, error);
    fl_strings_free(&searchable);
    for (size_t i = 0; status == FL_OK && i < uneven.count; i++)
        status = fl_schema_require(schema, uneven.items[i], &(int){0}, error);
    return status;
}
