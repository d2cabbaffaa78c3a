/* Gives a Parquet file's list columns their fixed shapes. Parquet cannot express a shape, so
 * Arrow's writers put their own schema in the footer, as a FlatBuffer in base64. */
#include <stdlib.h>
#include <string.h>

#include "base/input_limits.h"
#include "formats/arrow/flatbuffer.h"
#include "formats/arrow/tensor.h"
#include "formats/parquet/schema.h"

/* The numbers of the fields that are read here, in the FlatBuffer tables of Arrow's schema. */
enum { MESSAGE_HEADER = 2, SCHEMA_FIELDS = 1, KEY = 0, VALUE = 1, LIST_SIZE = 0 };
enum { FIELD_NAME = 0, FIELD_KIND = 2, FIELD_TYPE = 3, FIELD_CHILDREN = 5, FIELD_METADATA = 6 };
enum { KIND_STRUCT = 13, KIND_FIXED_SIZE_LIST = 16 };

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

/* Returns FL_DECLINED if the field has no fixed shape. */
static fl_status find_shape(fl_bytes buffer, size_t field, fl_type *type, fl_error *error) {
    fl_bytes extension = find_metadata(buffer, field, "ARROW:extension:name");
    fl_bytes details = find_metadata(buffer, field, "ARROW:extension:metadata");
    if (fl_bytes_are(extension, "ray.data.arrow_tensor") ||
        fl_bytes_are(extension, "ray.data.arrow_tensor_v2") ||
        fl_bytes_are(extension, "arrow.fixed_shape_tensor")) {
        fl_status status = fl_arrow_tensor_shape(details, type, error);
        if (status != FL_DECLINED)
            return status;
    }
    type->ndim = 1;
    type->shape[0] =
        fl_flatbuffer_scalar(buffer, fl_flatbuffer_child(buffer, field, FIELD_TYPE), LIST_SIZE, 4);
    return fl_flatbuffer_scalar(buffer, field, FIELD_KIND, 1) == KIND_FIXED_SIZE_LIST &&
                   type->shape[0] <= INT32_MAX
               ? FL_OK
               : FL_DECLINED;
}

typedef struct shaper {
    fl_bytes buffer;
    fl_parquet_footer *footer;
    int64_t visited;
    char name[LONGEST_NAME];
} shaper;

static fl_status shape_fields(shaper *self, size_t fields, size_t prefix, int depth,
                              fl_error *error) {
    fl_bytes buffer = self->buffer;
    for (size_t i = 0; i < fl_flatbuffer_length(buffer, fields) && self->visited++ < MOST_FIELDS;
         i++) {
        size_t field = fl_flatbuffer_item(buffer, fields, i);
        fl_bytes name = fl_flatbuffer_text(buffer, field, FIELD_NAME);
        if (prefix + name.size + 2 > sizeof self->name)
            continue;
        memcpy(self->name + prefix, name.data, name.size);
        self->name[prefix + name.size] = '\0';
        fl_type shaped = {0};
        fl_status status = find_shape(buffer, field, &shaped, error);
        FL_TRY(status == FL_DECLINED ? FL_OK : status);
        if (status == FL_OK) {
            int64_t index = fl_names_find(fl_strings_view(&self->footer->names), self->name);
            fl_type *type =
                index < 0 ? NULL : &((fl_parquet_column *)self->footer->columns.data)[index].type;
            if (type && type->ndim == 1 && fl_dtype_is_number(type->dtype)) {
                shaped.dtype = type->dtype;
                *type = shaped;
            }
        } else if (fl_flatbuffer_scalar(buffer, field, FIELD_KIND, 1) == KIND_STRUCT &&
                   depth < fl_limit_value(FL_LIMIT_NESTING)) {
            self->name[prefix + name.size] = '.';
            FL_TRY(shape_fields(self, fl_flatbuffer_child(buffer, field, FIELD_CHILDREN),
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
    shaper self = {.buffer = {bytes, decode_base64(encoded, bytes)}, .footer = footer};
    /* The message is preceded by its length. In all but the oldest files, a marker
     * precedes that. */
    size_t message = fl_flatbuffer_follow(self.buffer, fl_load_le32(bytes) == UINT32_MAX ? 8 : 4);
    size_t schema = fl_flatbuffer_child(self.buffer, message, MESSAGE_HEADER);
    fl_status status =
        shape_fields(&self, fl_flatbuffer_child(self.buffer, schema, SCHEMA_FIELDS), 0, 0, error);
    free(bytes);
    return status;
}
