#include "column/type.h"

#include <stdio.h>
#include <string.h>

#include "base/hash.h"
#include "base/numbers.h"

static const char *const dtype_names[] = {
    "bool",    "uint8",    "int8",    "uint16",  "int16", "uint32", "int32",  "uint64", "int64",
    "float16", "bfloat16", "float32", "float64", "text",  "bytes",  "object", "nested",
};

const char *fl_dtype_name(fl_dtype dtype) {
    return (size_t)dtype < FL_COUNT(dtype_names) ? dtype_names[dtype] : NULL;
}

bool fl_dtype_parse(const char *name, fl_dtype *out) {
    int64_t found = fl_names_find((fl_names){dtype_names, FL_FLOAT64 + 1}, name);
    if (found >= 0)
        *out = (fl_dtype)found;
    return found >= 0;
}

int fl_channel_axis(const fl_type *type) {
    if (type->dtype != FL_UINT8 || type->ndim < 3 || type->ndim > 4)
        return -1;
    int axis = type->ndim - (fl_is_channel_count(type->shape[type->ndim - 3]) ? 3 : 1);
    return fl_is_channel_count(type->shape[axis]) ? axis : -1;
}

static bool is_shorter(int64_t length, int64_t other) {
    return length != FL_UNEVEN && (other == FL_UNEVEN || length < other);
}

bool fl_has_channels_last(const fl_type *type) {
    if (type->layout != FL_LAYOUT_UNKNOWN)
        return type->layout == FL_LAYOUT_CHANNELS_LAST;
    if (type->pixels.sampled_channels > 0)
        return type->pixels.sampled_channels_last;
    const int64_t *shape = type->shape + type->ndim - 3;
    return !fl_is_channel_count(shape[0]) &&
           (fl_is_channel_count(shape[2]) ||
            (is_shorter(shape[2], shape[0]) && is_shorter(shape[2], shape[1])));
}

bool fl_type_is_fixed(const fl_type *type) {
    for (int i = 0; i < type->ndim; i++)
        if (type->shape[i] == FL_UNEVEN)
            return false;
    return fl_dtype_is_number(type->dtype);
}

uint32_t fl_inner_times_add(uint32_t inner_times, fl_time leaf) {
    return leaf.kind == FL_NOT_TIME
               ? inner_times
               : (uint32_t)fl_hash(inner_times, leaf.kind << 8 | leaf.unit) | 1;
}

int64_t fl_shape_bytes(fl_dtype dtype, int ndim, const int64_t *shape) {
    int64_t bytes = fl_dtype_size(dtype);
    for (int i = 0; i < ndim; i++)
        bytes = fl_size_product(bytes, shape[i]);
    return bytes;
}

static void extend_label(fl_label *label, const char *text) {
    strncat(label->text, text, sizeof label->text - strlen(label->text) - 1);
}

fl_label fl_format_type(fl_dtype dtype, int ndim, const int64_t *shape) {
    fl_label label = {""};
    extend_label(&label, fl_dtype_name(dtype));
    for (int i = 0; i < ndim; i++) {
        char length[24] = "?";
        if (shape[i] != FL_UNEVEN)
            snprintf(length, sizeof length, "%lld", (long long)shape[i]);
        extend_label(&label, i == 0 ? " (" : ", ");
        extend_label(&label, length);
    }
    extend_label(&label, ndim > 0 ? ")" : "");
    return label;
}

fl_field fl_field_of(const char *name, const fl_type *type) {
    fl_field field = {.name = name, .dtype = type->dtype, .ndim = type->ndim};
    memcpy(field.shape, type->shape, sizeof field.shape);
    return field;
}

int fl_schema_find(const fl_schema *schema, const char *name) {
    return (int)fl_strings_find(&schema->names, name);
}

void fl_no_such_column(const char *name, fl_names columns, fl_error *error) {
    fl_error_set(error, FL_ERROR_COLUMN, "there is no column \"%s\"; the columns are", name);
    for (size_t i = 0; i < columns.count; i++)
        fl_error_append(error, "%s \"%s\"", i > 0 ? "," : "", columns.items[i]);
}

fl_status fl_schema_require(const fl_schema *schema, const char *name, int *column,
                            fl_error *error) {
    *column = fl_schema_find(schema, name);
    return *column >= 0 ? FL_OK : FL_NO_SUCH_COLUMN(name, fl_strings_view(&schema->names), error);
}

fl_status fl_schema_add(fl_schema *schema, const char *name, const fl_type *type, fl_error *error) {
    if (fl_schema_find(schema, name) >= 0)
        return FL_REFUSE(error, "two columns would be called \"%s\"", name);
    FL_TRY(fl_strings_add(&schema->names, name, error));
    fl_vector_add(&schema->types, type, sizeof *type);
    return fl_vector_check(&schema->types, error);
}

fl_status fl_schema_add_all(fl_schema *schema, const fl_schema *more, fl_error *error) {
    for (int i = 0; i < fl_schema_count(more); i++)
        FL_TRY(fl_schema_add(schema, fl_schema_name(more, i), fl_schema_type(more, i), error));
    return FL_OK;
}

void fl_schema_free(fl_schema *schema) {
    fl_strings_free(&schema->names);
    fl_vector_free(&schema->types);
}

/* A column's time is saved in the same number as its dtype, a byte for each field. Any other column
 * thus has the bytes that it had in release 0.1.0, which knew no units. */
static void write_dtype_and_time(const fl_type *type, fl_vector *out) {
    fl_write_number(out, type->dtype | type->time.kind << 8 | type->time.unit << 16);
}

static fl_type read_dtype_and_time(fl_reader *in) {
    int64_t number = fl_read_bounded(in, 0, INT32_MAX);
    int64_t dtype = number & 0xff, kind = number >> 8 & 0xff, unit = number >> 16;
    in->failed |= dtype > (kind == FL_NOT_TIME ? FL_NESTED : FL_FLOAT64) || kind > FL_DURATION ||
                  unit > FL_NANOSECONDS;
    if (in->failed)
        return (fl_type){0};
    return (fl_type){.dtype = (fl_dtype)dtype, .time = {(fl_time_kind)kind, (fl_time_unit)unit}};
}

/* The facts about pixels share the layout's number, for the same reason. */
enum { LAYOUT_BITS = 3, RAW = 4, NORMALISED = 8, SAMPLED_LAST = 16, SAMPLED_CHANNELS_SHIFT = 8 };

static void write_layout(const fl_type *type, fl_vector *out) {
    const fl_pixel_facts *pixels = &type->pixels;
    fl_write_number(out, (int)type->layout | pixels->is_raw * RAW |
                             pixels->is_normalised * NORMALISED |
                             pixels->sampled_channels_last * SAMPLED_LAST |
                             pixels->sampled_channels << SAMPLED_CHANNELS_SHIFT);
}

static void read_layout(fl_reader *in, fl_type *type) {
    int64_t number = fl_read_bounded(in, 0, ((FL_MOST_CHANNELS + 1) << SAMPLED_CHANNELS_SHIFT) - 1);
    in->failed |= (number & LAYOUT_BITS) > FL_LAYOUT_CHANNELS_LAST;
    if (in->failed)
        return;
    type->layout = (fl_layout)(number & LAYOUT_BITS);
    type->pixels =
        (fl_pixel_facts){.is_raw = number & RAW,
                         .is_normalised = number & NORMALISED,
                         .sampled_channels_last = number & SAMPLED_LAST,
                         .sampled_channels = (uint16_t)(number >> SAMPLED_CHANNELS_SHIFT)};
}

enum { NULLABLE = 1, MAY_BE_NESTED = 2, INNER_TIMES_SHIFT = 2 };

enum { EVEN_WITHIN_BATCH = 1, HAS_FILLER = 2, FILLER_COMES_FIRST = 4 };

static void write_evenness(const fl_type *type, fl_vector *out) {
    int flags = type->even_within_batch * EVEN_WITHIN_BATCH;
    if (type->has_filler)
        flags |= HAS_FILLER | type->filler.comes_first * FILLER_COMES_FIRST;
    fl_write_number(out, flags);
    for (size_t i = 0; type->has_filler && i < sizeof type->filler.item; i++)
        fl_write_number(out, type->filler.item[i]);
}

static void read_evenness(fl_reader *in, fl_type *type) {
    int64_t flags = fl_read_bounded(in, 0, EVEN_WITHIN_BATCH | HAS_FILLER | FILLER_COMES_FIRST);
    type->even_within_batch = flags & EVEN_WITHIN_BATCH;
    type->has_filler = flags & HAS_FILLER;
    type->filler.comes_first = flags & FILLER_COMES_FIRST;
    for (size_t i = 0; type->has_filler && i < sizeof type->filler.item; i++)
        type->filler.item[i] = (uint8_t)fl_read_bounded(in, 0, UINT8_MAX);
}

void fl_schema_write(const fl_schema *schema, fl_vector *out) {
    fl_write_number(out, fl_schema_count(schema));
    for (int column = 0; column < fl_schema_count(schema); column++) {
        const fl_type *type = fl_schema_type(schema, column);
        fl_write_text(out, fl_schema_name(schema, column));
        write_dtype_and_time(type, out);
        write_layout(type, out);
        write_evenness(type, out);
        fl_write_number(out, type->nullable * NULLABLE | type->may_be_nested * MAY_BE_NESTED |
                                 (int64_t)type->inner_times << INNER_TIMES_SHIFT);
        fl_write_number(out, type->ndim);
        for (int i = 0; i < type->ndim; i++)
            fl_write_number(out, type->shape[i]);
    }
}

fl_status fl_schema_read(fl_reader *in, fl_schema *schema, fl_error *error) {
    for (int64_t left = fl_read_count(in); left > 0 && !in->failed; left--) {
        const char *name = fl_read_text(in);
        fl_type type = read_dtype_and_time(in);
        read_layout(in, &type);
        read_evenness(in, &type);
        int64_t flags = fl_read_bounded(in, 0, ((int64_t)1 << (32 + INNER_TIMES_SHIFT)) - 1);
        type.nullable = flags & NULLABLE;
        type.may_be_nested = flags & MAY_BE_NESTED;
        type.inner_times = (uint32_t)(flags >> INNER_TIMES_SHIFT);
        type.ndim = (int)fl_read_bounded(in, 0, FL_MAX_DIMS - 1);
        for (int i = 0; i < type.ndim; i++)
            type.shape[i] = fl_read_bounded(in, FL_UNEVEN, FL_HUGE_SIZE);
        FL_TRY(fl_schema_add(schema, name, &type, error));
    }
    return fl_reader_check(in, error);
}
