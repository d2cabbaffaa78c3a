#include "formats/npy/npy.h"

#include "base/numbers.h"
#include "column/type.h"

#define MAGIC "\x93NUMPY"
#define DAMAGED(error) FL_FAIL(error, FL_ERROR_DATA, "its .npy header is damaged")

bool fl_is_npy(fl_bytes start) {
    return start.size >= strlen(MAGIC) && memcmp(start.data, MAGIC, strlen(MAGIC)) == 0;
}

/* ---- Python's literals. Each function skips the white space before its literal. */

static bool take_word(fl_bytes *in, const char *word) {
    while (in->size > 0 && in->data[0] != '\0' && strchr(" \t\r\n", in->data[0]))
        fl_bytes_take(in, 1);
    size_t length = strlen(word);
    return in->size >= length && memcmp(in->data, word, length) == 0 && fl_bytes_take(in, length);
}

static bool take_string(fl_bytes *in, fl_bytes *out) {
    if (!take_word(in, "'") && !take_word(in, "\""))
        return false;
    const uint8_t *end = memchr(in->data, in->data[-1], in->size);
    if (!end)
        return false;
    *out = (fl_bytes){in->data, (size_t)(end - in->data)};
    return fl_bytes_take(in, out->size + 1);
}

/* A number that is too large becomes FL_HUGE_SIZE. Python 2 wrote "L" after a long integer. */
static bool take_number(fl_bytes *in, int64_t *out) {
    take_word(in, "");
    size_t size_before = in->size;
    for (*out = 0; in->size > 0 && in->data[0] >= '0' && in->data[0] <= '9';)
        *out = fl_min(*out * 10 + (*fl_bytes_take(in, 1) - '0'), FL_HUGE_SIZE);
    bool has_digits = in->size < size_before;
    take_word(in, "L");
    return has_digits;
}

/* ---- The dict's three values */

/* A dtype is an optional byte order, a letter for its kind, and its size in bytes. */
static fl_status take_dtype(fl_bytes *in, fl_npy_header *out, fl_error *error) {
    static const char *const codes[] = {
        [FL_BOOL] = "b1",  [FL_UINT8] = "u1",   [FL_INT8] = "i1",    [FL_UINT16] = "u2",
        [FL_INT16] = "i2", [FL_UINT32] = "u4",  [FL_INT32] = "i4",   [FL_UINT64] = "u8",
        [FL_INT64] = "i8", [FL_FLOAT16] = "f2", [FL_FLOAT32] = "f4", [FL_FLOAT64] = "f8"};
    if (take_word(in, "["))
        return FL_FAIL(error, FL_ERROR_DATA,
                       "it holds a structured array; save each field as an array of its own");
    fl_bytes code;
    if (!take_string(in, &code))
        return DAMAGED(error);
    bool is_big_endian = take_word(&code, ">");
    if (!is_big_endian && !take_word(&code, "<") && !take_word(&code, "|"))
        take_word(&code, "=");
    for (size_t dtype = 0; dtype < FL_COUNT(codes); dtype++) {
        if (codes[dtype] && fl_bytes_are(code, codes[dtype])) {
            out->dtype = (fl_dtype)dtype;
            out->is_big_endian = is_big_endian && fl_dtype_size(out->dtype) > 1;
            return FL_OK;
        }
    }
    return FL_FAIL(error, FL_ERROR_DATA, "it holds %s; save one array of plain numbers",
                   take_word(&code, "O") ? "pickled Python objects"
                                         : "values that are not booleans, integers or floats");
}

static fl_status take_order(fl_bytes *in, fl_npy_header *out, fl_error *error) {
    out->is_fortran_order = take_word(in, "True");
    return out->is_fortran_order || take_word(in, "False") ? FL_OK : DAMAGED(error);
}

static fl_status take_shape(fl_bytes *in, fl_npy_header *out, fl_error *error) {
    if (!take_word(in, "("))
        return DAMAGED(error);
    out->ndim = 0;
    for (bool may_go_on = true; !take_word(in, ")"); may_go_on = take_word(in, ",")) {
        int64_t length;
        if (!may_go_on || !take_number(in, &length))
            return DAMAGED(error);
        if (out->ndim == FL_MAX_DIMS)
            return FL_FAIL(error, FL_ERROR_DATA, "its array has over %d dimensions", FL_MAX_DIMS);
        out->shape[out->ndim++] = length;
    }
    return FL_OK;
}

static fl_status take_dict(fl_bytes *in, fl_npy_header *out, fl_error *error) {
    static const struct {
        const char *key;
        fl_status (*take)(fl_bytes *in, fl_npy_header *out, fl_error *error);
    } values[] = {{"descr", take_dtype}, {"fortran_order", take_order}, {"shape", take_shape}};
    if (!take_word(in, "{"))
        return DAMAGED(error);
    unsigned seen = 0;
    for (bool may_go_on = true; !take_word(in, "}"); may_go_on = take_word(in, ",")) {
        fl_bytes key;
        if (!may_go_on || !take_string(in, &key) || !take_word(in, ":"))
            return DAMAGED(error);
        size_t which = 0;
        while (which < FL_COUNT(values) && !fl_bytes_are(key, values[which].key))
            which++;
        if (which == FL_COUNT(values))
            return DAMAGED(error);
        FL_TRY(values[which].take(in, out, error));
        seen |= 1U << which;
    }
    return seen == (1U << FL_COUNT(values)) - 1 ? FL_OK : DAMAGED(error);
}

static int count_long_axes(const fl_npy_header *header) {
    int count = 0;
    for (int axis = 0; axis < header->ndim; axis++)
        count += header->shape[axis] > 1;
    return count;
}

fl_status fl_npy_parse(fl_bytes start, int64_t file_size, fl_npy_header *out, fl_error *error) {
    fl_bytes in = start;
    const uint8_t *version =
        fl_is_npy(start) && fl_bytes_take(&in, strlen(MAGIC)) ? fl_bytes_take(&in, 2) : NULL;
    if (!version)
        return FL_FAIL(error, FL_ERROR_DATA, "it is not an .npy file");
    if (version[0] < 1 || version[0] > 3 || version[1] != 0)
        return FL_FAIL(error, FL_ERROR_DATA,
                       "it is in version %d.%d of the .npy format, but only 1.0 to 3.0 are known",
                       version[0], version[1]);
    const uint8_t *length = fl_bytes_take(&in, version[0] == 1 ? 2 : 4);
    if (!length)
        return DAMAGED(error);
    int64_t text_size = version[0] == 1 ? fl_load_le16(length) : fl_load_le32(length);
    fl_npy_header header = {.data_offset = in.data - start.data + text_size};
    in.size = (size_t)fl_min((int64_t)in.size, text_size);
    FL_TRY(take_dict(&in, &header, error));
    header.is_fortran_order &= count_long_axes(&header) > 1;
    header.data_size = fl_shape_bytes(header.dtype, header.ndim, header.shape);
    if (header.data_offset + header.data_size > file_size)
        return FL_FAIL(error, FL_ERROR_DATA,
                       "it was cut short: its header describes %lld bytes, but it has %lld",
                       (long long)(header.data_offset + header.data_size), (long long)file_size);
    *out = header;
    return FL_OK;
}
