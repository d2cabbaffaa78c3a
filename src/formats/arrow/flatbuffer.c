#include "formats/arrow/flatbuffer.h"

#include <string.h>

#include "base/numbers.h"

uint32_t fl_flatbuffer_number(fl_bytes buffer, size_t at, size_t size) {
    uint32_t value = 0;
    if (at > 0 && at + size <= buffer.size)
        memcpy(&value, buffer.data + at, size);
    return value;
}

/* A table begins with the distance back to its vtable. The vtable holds its own size, the table's
 * size, and then each field's offset in the table, which is 0 if the field is absent. */
static size_t field_of(fl_bytes buffer, size_t table, size_t field) {
    int64_t vtable = (int64_t)table - (int32_t)fl_flatbuffer_number(buffer, table, 4);
    size_t entry = 4 + 2 * field;
    if (table == 0 || vtable <= 0 || entry >= fl_flatbuffer_number(buffer, (size_t)vtable, 2))
        return 0;
    size_t offset = fl_flatbuffer_number(buffer, (size_t)vtable + entry, 2);
    return offset ? table + offset : 0;
}

size_t fl_flatbuffer_follow(fl_bytes buffer, size_t at) {
    return fl_flatbuffer_number(buffer, at, 4) ? at + fl_flatbuffer_number(buffer, at, 4) : 0;
}

uint32_t fl_flatbuffer_scalar(fl_bytes buffer, size_t table, size_t field, size_t size) {
    return fl_flatbuffer_number(buffer, field_of(buffer, table, field), size);
}

bool fl_flatbuffer_has(fl_bytes buffer, size_t table, size_t field) {
    return field_of(buffer, table, field) != 0;
}

size_t fl_flatbuffer_child(fl_bytes buffer, size_t table, size_t field) {
    return fl_flatbuffer_follow(buffer, field_of(buffer, table, field));
}

size_t fl_flatbuffer_length(fl_bytes buffer, size_t vector) {
    return (size_t)fl_min(fl_flatbuffer_number(buffer, vector, 4), (int64_t)buffer.size / 4);
}

size_t fl_flatbuffer_item(fl_bytes buffer, size_t vector, size_t index) {
    return fl_flatbuffer_follow(buffer, vector + 4 + 4 * index);
}

fl_bytes fl_flatbuffer_text(fl_bytes buffer, size_t table, size_t field) {
    size_t at = fl_flatbuffer_child(buffer, table, field),
           size = fl_flatbuffer_number(buffer, at, 4);
    return at > 0 && at + 4 + size <= buffer.size ? (fl_bytes){buffer.data + at + 4, size}
                                                  : (fl_bytes){buffer.data, 0};
}
