/* Gives a Parquet file's columns the facts that Parquet cannot express: the fixed shape of a list,
 * and the unit of a duration. Arrow's writers put their own schema in the footer for this purpose,
 * as a FlatBuffer in base64. */
#include <stdlib.h>
#include <string.h>

#include "base/input_limits.h"
#include "formats/arrow/flatbuffer.h"
#include "formats/arrow/uneven_tensor.h"
#include "formats/parquet/schema.h"

/* The numbers of the fields that are read here, in the FlatBuffer tables of Arrow's schema. */
enum { MESSAGE_HEADER = 2, SCHEMA_FIELDS = 1, KEY = 0, VALUE = 1, LIST_SIZE = 0, UNIT = 0 };
enum { FIELD_NAME = 0, FIELD_KIND = 2, FIELD_TYPE = 3, FIELD_CHILDREN = 5, FIELD_METADATA = 6 };

/* The values of FIELD_KIND that matter here. */
enum { KIND_DATE = 8, KIND_TIME = 9, KIND_TIMESTAMP = 10, KIND_DURATION = 18, KIND_STRUCT = 13 };
enum { KIND_LIST = 12, KIND_FIXED_SIZE_LIST = 16, KIND_LARGE_LIST = 21 };
enum { KIND_LIST_VIEW = 25, KIND_LARGE_LIST_VIEW = 26 };

/* Fields can share children, so the buffer's size does not bound the walk. MOST_FIELDS does. */
enum { MOST_NOTES = 64, MOST_FIELDS = 1 << 20, LONGEST_NAME = 1024 };

static fl_bytes find_metadata(fl_bytes buffer, size_t field, const char *key) {
    size_t pairs = fl_flatbuffer_child(buffer, field, FIELD_METADATA);
    for (size_t i = 0; i < fl_flatbuffer_length(buffer, pairs) && i < MOST_NOTES; i++)
        if (fl_bytes_are(fl_flatbuffer_text(buffer, fl_flatbuffer_item(buffer, pairs, i), KEY),
                         key))
            return fl_flatbuffer_text(buffer, fl_flatbuffer_item(buffer, pairs, i), VALUE);
    return (fl_bytes){buffer.data, 0};
}

static uint32_t kind_of(fl_bytes buffer, size_t field) {
    return fl_flatbuffer_scalar(buffer, field, FIELD_KIND, 1);
}

/* Returns the field of a list's items. Any other field is returned as it is. */
static size_t item_of(fl_bytes buffer, size_t field) {
    switch (kind_of(buffer, field)) {
    case KIND_LIST:
    case KIND_FIXED_SIZE_LIST:
    case KIND_LARGE_LIST:
    case KIND_LIST_VIEW:
    case KIND_LARGE_LIST_VIEW:
        return fl_flatbuffer_item(buffer, fl_flatbuffer_child(buffer, field, FIELD_CHILDREN), 0);
    default: return field;
    }
}

static fl_time find_time(fl_bytes buffer, size_t field) {
    uint32_t kind = kind_of(buffer, field);
    size_t type = fl_flatbuffer_child(buffer, field, FIELD_TYPE);
    /* Arrow numbers the units from seconds, or for a date from days. Milliseconds are 1 in both
     * cases, and are the default of every kind but timestamps. */
    uint32_t unit = fl_flatbuffer_has(buffer, type, UNIT)
                        ? fl_flatbuffer_scalar(buffer, type, UNIT, 2)
                        : kind != KIND_TIMESTAMP;
    if (kind == KIND_DATE)
        return (fl_time){FL_INSTANT, unit == 0 ? FL_DAYS : FL_MILLISECONDS};
    if ((kind != KIND_TIME && kind != KIND_TIMESTAMP && kind != KIND_DURATION) ||
        unit > FL_NANOSECONDS - FL_SECONDS)
        return (fl_time){0};
    return (fl_time){kind == KIND_TIMESTAMP ? FL_INSTANT : FL_DURATION,
                     (fl_time_unit)(FL_SECONDS + unit)};
}

static fl_arrow_extension extension_of(fl_bytes buffer, size_t field) {
    return (fl_arrow_extension){find_metadata(buffer, field, "ARROW:extension:name"),
                                find_metadata(buffer, field, "ARROW:extension:metadata")};
}

/* Returns the size of a fixed-size list, or FL_UNEVEN for any other field. */
static int64_t length_of(fl_bytes buffer, size_t field) {
    uint32_t length =
        fl_flatbuffer_scalar(buffer, fl_flatbuffer_child(buffer, field, FIELD_TYPE), LIST_SIZE, 4);
    bool is_fixed = kind_of(buffer, field) == KIND_FIXED_SIZE_LIST && length <= INT32_MAX;
    return is_fixed ? (int64_t)length : FL_UNEVEN;
}

/* Gives a column of lists its fixed shape, if the field has one. */
static fl_status apply_shape(fl_bytes buffer, size_t field, fl_parquet_column *column,
                             fl_error *error) {
    fl_arrow_extension extension = extension_of(buffer, field);
    if (fl_bytes_are(extension.name, "ray.data.arrow_tensor") ||
        fl_bytes_are(extension.name, "ray.data.arrow_tensor_v2") ||
        fl_bytes_are(extension.name, "arrow.fixed_shape_tensor")) {
        fl_status status =
            fl_arrow_tensor_shape(extension.metadata, &column->type, &column->axis_order, error);
        if (status != FL_DECLINED)
            return status;
    }
    if (length_of(buffer, field) != FL_UNEVEN)
        column->type.shape[0] = length_of(buffer, field);
    return FL_OK;
}

typedef struct walker {
    fl_bytes buffer;
    fl_parquet_footer *footer;
    int64_t visited;
    char name[LONGEST_NAME]; /* the dotted name of the current field */
} walker;

/* Returns the field at the bottom of a field's lists, and counts those lists. */
static size_t innermost_item(fl_bytes buffer, size_t field, int *lists) {
    for (*lists = 0; *lists < FL_MOST_NESTING && item_of(buffer, field) != field; ++*lists)
        field = item_of(buffer, field);
    return field;
}

static fl_parquet_nested *find_nested(const walker *self) {
    int64_t index = fl_strings_find(&self->footer->nested_names, self->name);
    return index < 0 ? NULL : (fl_parquet_nested *)self->footer->nested.data + index;
}

/* The field's own lists are the last dimensions of `type`. Lists of structs give any others. */
static fl_status apply_inner_lengths(fl_bytes buffer, size_t field, int lists, fl_type *type,
                                     fl_error *error) {
    for (int axis = type->ndim - lists; axis >= 0 && axis < type->ndim; axis++) {
        if (length_of(buffer, field) != FL_UNEVEN)
            type->shape[axis] = length_of(buffer, field);
        FL_TRY(fl_apply_hugging_face_shape(extension_of(buffer, field), axis, type, error));
        field = item_of(buffer, field);
    }
    return FL_OK;
}

static fl_status apply_struct(const walker *self, size_t field, fl_error *error) {
    fl_bytes buffer = self->buffer;
    fl_parquet_nested *column = find_nested(self);
    if (!column || !column->may_be_tensor)
        return FL_OK;
    size_t shape =
        fl_flatbuffer_item(buffer, fl_flatbuffer_child(buffer, field, FIELD_CHILDREN), 1);
    fl_status status =
        fl_uneven_tensor_shape(extension_of(buffer, field), length_of(buffer, shape), &column->type,
                               &column->tree.tensor.axis_order, error);
    column->tree.tensor.is_tensor |= status == FL_OK;
    return status == FL_DECLINED ? FL_OK : status;
}

static fl_status apply_field(const walker *self, size_t field, fl_error *error) {
    int lists;
    size_t item = innermost_item(self->buffer, field, &lists);
    fl_time time = find_time(self->buffer, item);
    if (item == field && time.kind == FL_NOT_TIME)
        return FL_OK;
    int64_t index = fl_strings_find(&self->footer->names, self->name);
    if (index < 0)
        return FL_OK;
    fl_parquet_column *column = (fl_parquet_column *)self->footer->columns.data + index;
    fl_type *type = &column->type;
    /* Parquet's own unit wins, because a writer may convert the values to that unit. */
    if (type->time.kind == FL_NOT_TIME && (type->dtype == FL_INT32 || type->dtype == FL_INT64))
        type->time = time;
    fl_parquet_nested *nested = find_nested(self);
    if (nested)
        return apply_inner_lengths(self->buffer, field, lists, &nested->type, error);
    return type->ndim == 1 && fl_dtype_is_number(type->dtype)
               ? apply_shape(self->buffer, field, column, error)
               : FL_OK;
}

static fl_status apply_fields(walker *self, size_t fields, size_t prefix, int depth,
                              fl_error *error) {
    fl_bytes buffer = self->buffer;
    for (size_t i = 0; i < fl_flatbuffer_length(buffer, fields) && self->visited++ < MOST_FIELDS;
         i++) {
        size_t field = fl_flatbuffer_item(buffer, fields, i);
        size_t item = innermost_item(buffer, field, &(int){0});
        fl_bytes name = fl_flatbuffer_text(buffer, field, FIELD_NAME);
        if (prefix + name.size + 2 > sizeof self->name)
            continue;
        memcpy(self->name + prefix, name.data, name.size);
        self->name[prefix + name.size] = '\0';
        if (kind_of(buffer, item) != KIND_STRUCT) {
            FL_TRY(apply_field(self, field, error));
        } else if (depth < fl_limit_value(FL_LIMIT_NESTING)) {
            FL_TRY(apply_struct(self, field, error));
            self->name[prefix + name.size] = '.';
            FL_TRY(apply_fields(self, fl_flatbuffer_child(buffer, item, FIELD_CHILDREN),
                                prefix + name.size + 1, depth + 1, error));
        }
    }
    return FL_OK;
}

static size_t decode_base64(fl_bytes text, uint8_t *out) {
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    size_t size = 0;
    uint32_t bits = 0, count = 0;
    for (size_t i = 0; i < text.size; i++) {
        const char *digit = text.data[i] ? strchr(digits, text.data[i]) : NULL;
        if (!digit)
            break;
        bits = bits << 6 | (uint32_t)(digit - digits);
        if ((count += 6) >= 8)
            out[size++] = (uint8_t)(bits >> (count -= 8));
    }
    return size;
}

fl_status fl_parquet_apply_arrow_schema(fl_bytes encoded, fl_parquet_footer *footer,
                                        fl_error *error) {
    uint8_t *bytes = calloc(encoded.size + 4, 1);
    if (!bytes)
        return FL_OUT_OF_MEMORY(error);
    walker self = {.buffer = {bytes, decode_base64(encoded, bytes)}, .footer = footer};
    /* The message is preceded by its length. In all but the oldest files, a marker
     * precedes that. */
    size_t message = fl_flatbuffer_follow(self.buffer, fl_load_le32(bytes) == UINT32_MAX ? 8 : 4);
    size_t schema = fl_flatbuffer_child(self.buffer, message, MESSAGE_HEADER);
    fl_status status =
        apply_fields(&self, fl_flatbuffer_child(self.buffer, schema, SCHEMA_FIELDS), 0, 0, error);
    free(bytes);
    return status;
}
