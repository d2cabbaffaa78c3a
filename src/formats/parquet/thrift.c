#include "formats/parquet/thrift.h"

enum { STOP, YES, NO, BYTE, I16, I32, I64, DOUBLE, BINARY, LIST, SET, MAP, STRUCT, UUID };
enum { DEEPEST = 32 };

static bool require(fl_thrift *in, bool condition) {
    in->failed |= !condition;
    return !in->failed;
}

static const uint8_t *take(fl_thrift *in, uint64_t size) {
    const uint8_t *bytes = in->failed ? NULL : fl_bytes_take(&in->rest, size);
    in->ran_out |= !in->failed && !bytes;
    return require(in, bytes != NULL) ? bytes : NULL;
}

static int read_byte(fl_thrift *in) {
    const uint8_t *byte = take(in, 1);
    return byte ? *byte : 0;
}

static uint64_t read_varint(fl_thrift *in) {
    uint64_t value = 0;
    bool read = !in->failed && fl_bytes_varint(&in->rest, &value);
    in->ran_out |= !in->failed && !read && in->rest.size == 0;
    return require(in, read) ? value : 0;
}

/* Every item takes at least one byte, so a collection cannot be longer than the remaining input. */
static int64_t check_length(fl_thrift *in, uint64_t length) {
    in->ran_out |= !in->failed && length > in->rest.size;
    return require(in, length <= in->rest.size) ? (int64_t)length : 0;
}

bool fl_thrift_next(fl_thrift *in, fl_thrift_field *field) {
    int header = read_byte(in);
    field->type = header & 15;
    if (field->type == STOP)
        return false;
    field->id = (int16_t)(header >> 4 ? field->id + (header >> 4) : fl_unzigzag(read_varint(in)));
    return !in->failed;
}

static int64_t read_list_header(fl_thrift *in, int *type) {
    int header = read_byte(in);
    *type = header & 15;
    return check_length(in, header >> 4 == 15 ? read_varint(in) : (uint64_t)header >> 4);
}

static void skip(fl_thrift *in, int type, int depth);

/* A boolean field is stored in its header, but a boolean in a collection takes a byte. */
static void skip_item(fl_thrift *in, int type, int depth) {
    skip(in, type == YES || type == NO ? BYTE : type, depth + 1);
}

static void skip(fl_thrift *in, int type, int depth) {
    if (!require(in, depth < DEEPEST && type > STOP && type <= UUID))
        return;
    if (type == BYTE || type == DOUBLE || type == UUID) {
        take(in, type == BYTE ? 1U : 8U << (type == UUID));
    } else if (type == I16 || type == I32 || type == I64) {
        read_varint(in);
    } else if (type == BINARY) {
        take(in, read_varint(in));
    } else if (type == LIST || type == SET) {
        for (int64_t left = read_list_header(in, &type); left > 0 && !in->failed; left--)
            skip_item(in, type, depth);
    } else if (type == MAP) {
        int64_t left = check_length(in, read_varint(in));
        for (int types = left > 0 ? read_byte(in) : 0; left > 0 && !in->failed; left--) {
            skip_item(in, types >> 4, depth);
            skip_item(in, types & 15, depth);
        }
    } else if (type == STRUCT) {
        for (fl_thrift_field field = {0}; fl_thrift_next(in, &field);)
            skip(in, field.type, depth + 1);
    }
}

void fl_thrift_skip(fl_thrift *in, fl_thrift_field field) { skip(in, field.type, 0); }

int64_t fl_thrift_integer(fl_thrift *in, fl_thrift_field field) {
    if (field.type == YES || field.type == NO)
        return field.type == YES;
    if (field.type == BYTE)
        return (int8_t)read_byte(in);
    return require(in, field.type >= I16 && field.type <= I64) ? fl_unzigzag(read_varint(in)) : 0;
}

fl_bytes fl_thrift_bytes(fl_thrift *in, fl_thrift_field field) {
    uint64_t size = require(in, field.type == BINARY) ? read_varint(in) : 0;
    const uint8_t *data = take(in, size);
    return data ? (fl_bytes){data, size} : (fl_bytes){(const uint8_t *)"", 0};
}

bool fl_thrift_enter(fl_thrift *in, fl_thrift_field field) {
    return require(in, field.type == STRUCT);
}

int64_t fl_thrift_structs(fl_thrift *in, fl_thrift_field field) {
    int type = STRUCT;
    int64_t length = require(in, field.type == LIST) ? read_list_header(in, &type) : 0;
    return require(in, type == STRUCT || length == 0) ? length : 0;
}
