#include "formats/arrow/tensor.h"
#include "base/json.h"

#include <string.h>

static bool add_length(fl_type *type, int64_t length) {
    if (type->ndim == FL_MAX_DIMS - 1 || length < 0 || length > INT32_MAX)
        return false;
    type->shape[type->ndim++] = length;
    return true;
}

/* Some versions of Ray pickled the shape. The pickle is never executed. This function knows the few
 * opcodes that make a tuple or a list of integers, and gives up at any other. */
static bool read_pickled_shape(fl_bytes in, fl_type *type) {
    static const char without_operand[] = "()]eat\x85\x86\x87\x94";
    for (const uint8_t *code; (code = fl_bytes_take(&in, 1)) && *code;) {
        if (*code == '.')
            return true;
        if (strchr(without_operand, *code))
            continue;
        const char *integers = "KMJ", *integer = strchr(integers, *code);
        size_t size = integer ? (size_t)1 << (integer - integers) : 0;
        if (*code == 0x80 || *code == 'q' || *code == 0x95) /* PROTO, BINPUT and FRAME */
            size = *code == 0x95 ? 8 : 1;
        const uint8_t *operand = size > 0 ? fl_bytes_take(&in, size) : NULL;
        int32_t length = 0;
        if (!operand || (integer && !add_length(type, *(int32_t *)memcpy(&length, operand, size))))
            return false;
    }
    return false;
}

/* Ray's metadata is a JSON list. Arrow's is an object with a shape and perhaps a permutation. */
static fl_status read_json_shape(fl_bytes text, fl_type *type, fl_error *error) {
    json_t *root;
    FL_TRY(fl_json_parse(text, 0, &root, NULL, error));
    json_t *shape = json_is_object(root) ? json_object_get(root, "shape") : root;
    json_t *permutation = json_object_get(root, "permutation");
    bool sound = json_is_array(shape);
    for (size_t i = 0; sound && i < json_array_size(shape); i++)
        sound = json_is_integer(json_array_get(shape, i)) &&
                add_length(type, json_integer_value(json_array_get(shape, i))) &&
                (i >= json_array_size(permutation) ||
                 json_integer_value(json_array_get(permutation, i)) == (json_int_t)i);
    json_decref(root);
    return sound ? FL_OK : FL_DECLINED;
}

fl_status fl_arrow_tensor_shape(fl_bytes metadata, fl_type *type, fl_error *error) {
    type->ndim = 0;
    if (metadata.size > 0 && metadata.data[0] == 0x80)
        return read_pickled_shape(metadata, type) ? FL_OK : FL_DECLINED;
    return read_json_shape(metadata, type, error);
}
