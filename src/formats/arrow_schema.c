/* Parquet has no shapes, so Arrow's writers add their own schema, as a FlatBuffer. */
#include <jansson.h>
#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"
#include "formats/parquet_schema.h"

/* The fields of Arrow's tables that are read here. */
enum { MESSAGE_HEADER = 2, SCHEMA_FIELDS = 1, KEY = 0, VALUE = 1, LIST_SIZE = 0 };
enum { FIELD_NAME = 0, FIELD_KIND = 2, FIELD_TYPE = 3, FIELD_CHILDREN = 5, FIELD_METADATA = 6 };
enum { KIND_STRUCT = 13, KIND_FIXED_SIZE_LIST = 16 };

/* Fields can share children, so the walk is bounded by a count and not by the buffer's size. */
enum { DEEPEST = 64, MOST_FIELDS = 1 << 20, LONGEST_NAME = 1024 };

/* Places in a FlatBuffer are offsets, and 0 stands for one that is absent or out of bounds. */

static uint32_t load(fl_bytes buffer, size_t at, size_t size) {
    uint32_t value = 0;
    if (at > 0 && at + size <= buffer.size)
        memcpy(&value, buffer.data + at, size);
    return value;
}

static size_t field_of(fl_bytes buffer, size_t table, size_t field) {
    int64_t layout = (int64_t)table - (int32_t)load(buffer, table, 4);
    size_t entry = 4 + 2 * field;
    if (table == 0 || layout <= 0 || entry >= load(buffer, (size_t)layout, 2))
        return 0;
    size_t offset = load(buffer, (size_t)layout + entry, 2);
    return offset ? table + offset : 0;
}

static size_t follow(fl_bytes buffer, size_t at) {
    return load(buffer, at, 4) ? at + load(buffer, at, 4) : 0;
}

static size_t child_of(fl_bytes buffer, size_t table, size_t field) {
    return follow(buffer, field_of(buffer, table, field));
}

static size_t length_of(fl_bytes buffer, size_t vector) {
    return (size_t)fl_min(load(buffer, vector, 4), (int64_t)buffer.size / 4);
}

static size_t item_of(fl_bytes buffer, size_t vector, size_t index) {
    return follow(buffer, vector + 4 + 4 * index);
}

static fl_bytes text_of(fl_bytes buffer, size_t table, size_t field) {
    size_t at = child_of(buffer, table, field), size = load(buffer, at, 4);
    return at > 0 && at + 4 + size <= buffer.size ? (fl_bytes){buffer.data + at + 4, size}
                                                  : (fl_bytes){buffer.data, 0};
}

static fl_bytes find_metadata(fl_bytes buffer, size_t field, const char *key) {
    size_t pairs = child_of(buffer, field, FIELD_METADATA);
    for (size_t i = 0; i < length_of(buffer, pairs) && i < DEEPEST; i++)
        if (fl_bytes_are(text_of(buffer, item_of(buffer, pairs, i), KEY), key))
            return text_of(buffer, item_of(buffer, pairs, i), VALUE);
    return (fl_bytes){buffer.data, 0};
}

static bool add_length(fl_type *type, int64_t length) {
    if (type->ndim == FL_MAX_DIMS - 1 || length < 0 || length > INT32_MAX)
        return false;
    type->shape[type->ndim++] = length;
    return true;
}

/* Some versions of Ray pickled the shape. It is never run: this knows the few opcodes that make a
 * tuple or a list of integers, and gives up at any other. */
static bool read_pickled_shape(fl_bytes in, fl_type *type) {
    static const char without_operand[] = "()]eat\x85\x86\x87\x94";
    for (const uint8_t *code; (code = fl_bytes_take(&in, 1)) && *code;) {
        if (*code == '.')
            return true;
        if (strchr(without_operand, *code))
            continue;
        const char *integers = "KMJ", *integer = strchr(integers, *code);
        size_t size = integer ? (size_t)1 << (integer - integers) : 0;
        if (*code == 0x80 || *code == 'q' || *code == 0x95) /* protocol, memo and frame */
            size = *code == 0x95 ? 8 : 1;
        const uint8_t *operand = size > 0 ? fl_bytes_take(&in, size) : NULL;
        int32_t length = 0;
        if (!operand || (integer && !add_length(type, *(int32_t *)memcpy(&length, operand, size))))
            return false;
    }
    return false;
}

/* Ray's is a list, and Arrow's own an object that may also reorder the dimensions. */
static bool read_json_shape(fl_bytes text, fl_type *type) {
    json_t *root = json_loadb((const char *)text.data, text.size, 0, NULL);
    json_t *shape = json_is_object(root) ? json_object_get(root, "shape") : root;
    json_t *permutation = json_object_get(root, "permutation");
    bool sound = json_is_array(shape);
    for (size_t i = 0; sound && i < json_array_size(shape); i++)
        sound = json_is_integer(json_array_get(shape, i)) &&
                add_length(type, json_integer_value(json_array_get(shape, i))) &&
                (i >= json_array_size(permutation) ||
                 json_integer_value(json_array_get(permutation, i)) == (json_int_t)i);
    json_decref(root);
    return sound;
}

static bool find_shape(fl_bytes buffer, size_t field, fl_type *type) {
    fl_bytes extension = find_metadata(buffer, field, "ARROW:extension:name");
    fl_bytes details = find_metadata(buffer, field, "ARROW:extension:metadata");
    type->ndim = 0;
    if (fl_bytes_are(extension, "ray.data.arrow_tensor") ||
        fl_bytes_are(extension, "ray.data.arrow_tensor_v2") ||
        fl_bytes_are(extension, "arrow.fixed_shape_tensor")) {
        bool is_pickle = details.size > 0 && details.data[0] == 0x80;
        if (is_pickle ? read_pickled_shape(details, type) : read_json_shape(details, type))
            return true;
    }
    type->ndim = 0;
    size_t size = field_of(buffer, child_of(buffer, field, FIELD_TYPE), LIST_SIZE);
    return load(buffer, field_of(buffer, field, FIELD_KIND), 1) == KIND_FIXED_SIZE_LIST &&
           add_length(type, load(buffer, size, 4));
}

typedef struct shaper {
    fl_bytes buffer;
    fl_parquet_footer *footer;
    int64_t visited;
    char name[LONGEST_NAME];
} shaper;

static void shape_fields(shaper *self, size_t fields, size_t prefix, int depth) {
    fl_bytes buffer = self->buffer;
    for (size_t i = 0; i < length_of(buffer, fields) && self->visited++ < MOST_FIELDS; i++) {
        size_t field = item_of(buffer, fields, i);
        fl_bytes name = text_of(buffer, field, FIELD_NAME);
        if (prefix + name.size + 2 > sizeof self->name)
            continue;
        memcpy(self->name + prefix, name.data, name.size);
        self->name[prefix + name.size] = '\0';
        fl_type shaped = {0};
        if (find_shape(buffer, field, &shaped)) {
            int64_t index = fl_names_find(fl_strings_view(&self->footer->names), self->name);
            fl_type *type =
                index < 0 ? NULL : &((fl_parquet_column *)self->footer->columns.data)[index].type;
            if (type && type->ndim == 1 && fl_dtype_is_number(type->dtype)) {
                shaped.dtype = type->dtype;
                *type = shaped;
            }
        } else if (load(buffer, field_of(buffer, field, FIELD_KIND), 1) == KIND_STRUCT &&
                   depth < DEEPEST) {
            self->name[prefix + name.size] = '.';
            shape_fields(self, child_of(buffer, field, FIELD_CHILDREN), prefix + name.size + 1,
                         depth + 1);
        }
    }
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
    shaper self = {{bytes, decode_base64(encoded, bytes)}, footer};
    /* The message follows its length and, in all but the oldest files, a marker. */
    size_t message = follow(self.buffer, fl_load_le32(bytes) == UINT32_MAX ? 8 : 4);
    size_t schema = child_of(self.buffer, message, MESSAGE_HEADER);
    shape_fields(&self, child_of(self.buffer, schema, SCHEMA_FIELDS), 0, 0);
    free(bytes);
    return FL_OK;
}
