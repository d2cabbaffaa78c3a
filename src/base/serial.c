#include "base/serial.h"

#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "arrays are saved as they lie in memory");

void fl_write_number(fl_vector *out, int64_t value) { fl_vector_add(out, &value, sizeof value); }

void fl_write_small(fl_vector *out, int64_t value) {
    uint8_t bytes[9];
    size_t size = 0;
    for (; value > 0x7f; value >>= 7)
        bytes[size++] = (uint8_t)(value | 0x80);
    bytes[size++] = (uint8_t)value;
    fl_vector_add(out, bytes, size);
}

void fl_write_bytes(fl_vector *out, const void *bytes, size_t size) {
    fl_write_number(out, (int64_t)size);
    fl_vector_add(out, bytes, size);
}

void fl_write_text(fl_vector *out, const char *text) {
    fl_write_bytes(out, text, strlen(text) + 1);
}

void fl_write_names(fl_vector *out, fl_names names) {
    fl_write_number(out, (int64_t)names.count);
    for (size_t i = 0; i < names.count; i++)
        fl_write_text(out, names.items[i]);
}

int64_t fl_read_number(fl_reader *in) {
    int64_t value = 0;
    if (in->failed || (size_t)(in->end - in->at) < sizeof value) {
        in->failed = true;
        return 0;
    }
    memcpy(&value, in->at, sizeof value);
    in->at += sizeof value;
    return value;
}

int64_t fl_read_bounded(fl_reader *in, int64_t low, int64_t high) {
    int64_t value = fl_read_number(in);
    in->failed |= value < low || value > high;
    return in->failed ? low : value;
}

int64_t fl_read_small(fl_reader *in, int64_t high) {
    int64_t value = 0;
    for (int shift = 0; shift < 63 && !in->failed && in->at < in->end; shift += 7) {
        value |= (int64_t)(*in->at & 0x7f) << shift;
        if (value > high)
            break;
        if (*in->at++ < 0x80)
            return value;
    }
    in->failed = true;
    return 0;
}

int64_t fl_read_count(fl_reader *in) {
    return fl_read_bounded(in, 0, in->end - in->at - (int64_t)sizeof(int64_t));
}

const void *fl_read_bytes(fl_reader *in, size_t *size) {
    *size = (size_t)fl_read_count(in);
    const void *bytes = in->at;
    in->at += *size;
    return bytes;
}

const char *fl_read_text(fl_reader *in) {
    size_t size;
    const char *text = fl_read_bytes(in, &size);
    in->failed |= size == 0 || text[size - 1] != '\0';
    return in->failed ? "" : text;
}

fl_status fl_read_vector(fl_reader *in, fl_vector *vector, fl_error *error) {
    size_t size;
    const void *bytes = fl_read_bytes(in, &size);
    fl_vector_add(vector, bytes, size);
    fl_vector_trim(vector);
    FL_TRY(fl_vector_check(vector, error));
    return fl_reader_check(in, error);
}

fl_status fl_read_names(fl_reader *in, fl_strings *names, fl_error *error) {
    for (int64_t left = fl_read_count(in); left > 0 && !in->failed; left--)
        FL_TRY(fl_strings_add(names, fl_read_text(in), error));
    return fl_reader_check(in, error);
}
