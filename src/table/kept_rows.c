/* A row is its large values, followed by its record. The record has these for each column:
 *  - One of the kinds below. Nothing else follows a null. A NARROW_LIST goes on with its length,
 *    the bytes in each item, and the items. Any other kind goes on as follows.
 *  - The length of each uneven dimension, and the size unless the type is fixed.
 *  - The bytes. For a large value, its distance back from the record and its checksum instead.
 *  - A flag for each item, if some items are null.
 * A checksum ends the record.
 *
 * The head of an item that has one row is that row's record. Any other item's head is a row_link
 * for each row. All distances are relative, so an item can be moved. */
#include "table/kept_rows.h"

#include <unistd.h>

#include "base/hash.h"
#include "kernels/cast.h"
#include "table/narrow_lists.h"

enum { NULL_VALUE, PLAIN_VALUE, VALUE_WITH_NULLS, NESTED_VALUE, NARROW_LIST };
enum { LARGE_VALUE = 16 * 1024 };

typedef struct row_link {
    int64_t distance, size; /* Those of the row's record. */
} row_link;

static uint64_t checksum_of(fl_cache_key name, fl_kept_row row, const void *bytes, size_t size) {
    uint64_t seed = fl_hash(fl_hash(name.halves[1], (uint64_t)row.item), (uint64_t)row.part);
    return fl_hash_bytes(seed, bytes, size);
}

static size_t count_items(const fl_array *value) {
    return (size_t)fl_shape_bytes(FL_BOOL, value->ndim, value->shape);
}

/* ---- Writing */

/* Appends the checksum of the bytes from `start` on. */
static void seal(fl_vector *out, size_t start, fl_cache_key name, fl_kept_row row) {
    const char *bytes = out->data ? out->data : "";
    uint64_t checksum = checksum_of(name, row, bytes + start, out->size - start);
    fl_write_number(out, (int64_t)checksum);
}

static void write_narrow_list(fl_vector *out, const fl_array *list, int width) {
    fl_write_small(out, NARROW_LIST);
    fl_write_small(out, list->shape[0]);
    fl_write_small(out, width);
    void *room = fl_vector_extend(out, (size_t)(list->shape[0] * width));
    if (room)
        fl_narrow_list_write(list, width, room);
}

/* `type` is the schema's, as the reader has it: a padded batch's column has a fixed shape where the
 * schema's is uneven. `distance` is how far before the record the next large value lies. */
static void write_value(fl_vector *out, const fl_type *type, const fl_column *column, int64_t slot,
                        int64_t *distance) {
    fl_array value = fl_column_get(column, slot);
    int width = fl_narrow_list_width(&value);
    if (width > 0) {
        write_narrow_list(out, &value, width);
        return;
    }
    int kind = value.dtype == FL_NESTED ? NESTED_VALUE
               : value.missing          ? VALUE_WITH_NULLS
                                        : PLAIN_VALUE;
    fl_write_small(out, value.data ? kind : NULL_VALUE);
    if (!value.data)
        return;
    for (int i = 0; i < value.ndim; i++)
        if (type->shape[i] == FL_UNEVEN)
            fl_write_small(out, value.shape[i]);
    if (!fl_type_is_fixed(type))
        fl_write_small(out, (int64_t)value.size);
    if (value.size < LARGE_VALUE) {
        fl_vector_add(out, value.data, value.size);
    } else {
        fl_write_small(out, *distance);
        fl_write_number(out, (int64_t)fl_hash_bytes(0, value.data, value.size));
        *distance -= (int64_t)value.size;
    }
    if (value.missing)
        fl_vector_add(out, value.missing, count_items(&value));
}

/* Returns a link whose `distance` is the record's offset. */
static row_link write_row(fl_vector *out, fl_cache_key name, fl_kept_row row,
                          const fl_schema *schema, fl_column *const *columns, int64_t slot) {
    size_t first = out->size;
    for (int i = 0; i < fl_schema_count(schema); i++) {
        fl_array value = fl_column_get(columns[i], slot);
        if (value.data && value.size >= LARGE_VALUE && fl_narrow_list_width(&value) == 0)
            fl_vector_add(out, value.data, value.size);
    }
    size_t start = out->size;
    int64_t distance = (int64_t)(start - first);
    for (int i = 0; i < fl_schema_count(schema); i++)
        write_value(out, fl_schema_type(schema, i), columns[i], slot, &distance);
    seal(out, start, name, row);
    return (row_link){(int64_t)start, (int64_t)(out->size - start)};
}

/* Writes the head of an item that has these rows, and returns its offset. */
static size_t write_links(fl_vector *out, fl_vector *links) {
    size_t start = out->size;
    row_link *rows = links->data;
    for (size_t i = 0; i < FL_VECTOR_COUNT(links, row_link); i++)
        rows[i].distance = (int64_t)start - rows[i].distance;
    fl_vector_add(out, links->data, links->size);
    out->failed |= links->failed;
    return start;
}

fl_status fl_kept_rows_write(fl_item_draft *draft, fl_cache_key name, int64_t item,
                             const fl_schema *schema, fl_column *const *columns, fl_span rows,
                             fl_error *error) {
    fl_vector *out = &draft->bytes, links = {0};
    size_t head = 0;
    for (int64_t part = 0; part < rows.length; part++) {
        row_link link =
            write_row(out, name, (fl_kept_row){item, part}, schema, columns, rows.start + part);
        head = (size_t)link.distance;
        if (rows.length > 1)
            fl_vector_add(&links, &link, sizeof link);
    }
    if (rows.length != 1)
        head = write_links(out, &links);
    fl_vector_free(&links);
    if (out->size - head > UINT32_MAX)
        return FL_FAIL(error, FL_ERROR_DATA, "row %lld gives too many values to keep",
                       (long long)item);
    fl_item_place place = {(int64_t)head, (uint32_t)(out->size - head), (uint32_t)rows.length};
    fl_vector_add(&draft->items, &(fl_drafted_item){item, place}, sizeof(fl_drafted_item));
    FL_TRY(fl_vector_check(out, error));
    return fl_vector_check(&draft->items, error);
}

/* ---- Reading */

static bool read_bytes(const fl_kept_reader *reader, int64_t offset, void *out, size_t size) {
    if (reader->draft) {
        memcpy(out, (const char *)reader->draft->bytes.data + offset, size);
        return true;
    }
    /* One call reads at most 2 GiB. */
    for (ssize_t got = 0; size > 0; size -= (size_t)got, offset += got, out = (char *)out + got)
        if ((got = pread(reader->file, out, size, offset)) <= 0)
            return false;
    return true;
}

/* Reads bytes that end in a checksum. The result covers the bytes before the checksum, and has
 * failed unless they are intact. */
static fl_reader read_sealed(fl_kept_reader *reader, fl_kept_row row, fl_item_place place) {
    uint64_t checksum;
    reader->scratch.size = 0;
    uint8_t *bytes = fl_vector_extend(&reader->scratch, place.size);
    if (!bytes || place.size < sizeof checksum ||
        !read_bytes(reader, place.offset, bytes, place.size))
        return (fl_reader){.failed = true};
    size_t size = place.size - sizeof checksum;
    memcpy(&checksum, bytes + size, sizeof checksum);
    return (fl_reader){bytes, bytes + size,
                       checksum != checksum_of(reader->name, row, bytes, size)};
}

static const void *take(fl_reader *in, size_t size) {
    in->failed |= size > (size_t)(in->end - in->at);
    in->at += in->failed ? 0 : size;
    return in->failed ? NULL : in->at - size;
}

/* A value as its record describes it. */
typedef struct stored_value {
    bool is_null;
    fl_array array; /* Its `data` is NULL if the value is large. */
    int64_t distance;
    uint64_t checksum;
    int width; /* If it is not 0, `data` and `size` are those of a narrow list. */
} stored_value;

static stored_value parse_narrow_list(fl_reader *in, const fl_type *type) {
    stored_value value = {.array = {type->dtype, .ndim = 1}};
    value.array.shape[0] = fl_read_small(in, UINT32_MAX);
    value.width = (int)fl_read_small(in, sizeof(uint32_t));
    value.array.size = (size_t)(value.array.shape[0] * value.width);
    value.array.data = (void *)take(in, value.array.size);
    in->failed |= value.width == 0;
    return value;
}

static stored_value parse_value(fl_reader *in, const fl_type *type) {
    int64_t kind = fl_read_small(in, NARROW_LIST);
    if (kind == NARROW_LIST)
        return parse_narrow_list(in, type);
    stored_value value = {.is_null = kind == NULL_VALUE, .array = {type->dtype, type->ndim}};
    fl_array *array = &value.array;
    if (value.is_null)
        return value;
    if (kind == NESTED_VALUE)
        *array = (fl_array){.dtype = FL_NESTED};
    for (int i = 0; i < array->ndim; i++)
        array->shape[i] =
            type->shape[i] == FL_UNEVEN ? fl_read_small(in, FL_HUGE_SIZE) : type->shape[i];
    array->size =
        (size_t)(fl_type_is_fixed(type) ? fl_shape_bytes(type->dtype, type->ndim, type->shape)
                                        : fl_read_small(in, FL_HUGE_SIZE));
    if (array->size < LARGE_VALUE) {
        array->data = (void *)take(in, array->size);
    } else {
        value.distance = fl_read_small(in, FL_HUGE_SIZE);
        value.checksum = (uint64_t)fl_read_number(in);
    }
    if (kind == VALUE_WITH_NULLS)
        array->missing = take(in, count_items(array));
    return value;
}

static fl_status put_value(const fl_kept_reader *reader, const stored_value *value, int64_t record,
                           fl_column *column, int64_t slot, fl_error *error) {
    if (value->is_null)
        return fl_column_set_null(column, slot, error);
    fl_array room = value->array;
    FL_TRY(fl_column_reserve_like(column, slot, &room, error));
    if (value->width > 0)
        return fl_narrow_list_read(value->array.data, value->width, &room) ? FL_OK : FL_DECLINED;
    if (room.size != value->array.size)
        return FL_DECLINED;
    if (value->array.data) {
        memcpy(room.data, value->array.data, room.size);
        return FL_OK;
    }
    bool is_intact = read_bytes(reader, record - value->distance, room.data, room.size) &&
                     fl_hash_bytes(0, room.data, room.size) == value->checksum;
    return is_intact ? FL_OK : FL_DECLINED;
}

/* Changes the place of an item to that of a row's record. The link needs no check of its own,
 * because a wrong link leads to bytes that fail the record's check. */
static bool find_record(const fl_kept_reader *reader, int64_t part, fl_item_place *place) {
    if (part >= place->count)
        return false;
    if (place->count == 1)
        return true;
    row_link link;
    if (!read_bytes(reader, place->offset + part * (int64_t)sizeof link, &link, sizeof link) ||
        link.size < 0 || link.size > link.distance || link.distance > place->offset)
        return false;
    *place = (fl_item_place){place->offset - link.distance, (uint32_t)link.size, 1};
    return true;
}

fl_status fl_kept_rows_read(fl_kept_reader *reader, fl_kept_row row, fl_item_place place,
                            fl_column *const *columns, int64_t slot, fl_error *error) {
    if (!find_record(reader, row.part, &place))
        return FL_DECLINED;
    fl_reader in = read_sealed(reader, row, place);
    FL_TRY(fl_vector_check(&reader->scratch, error));
    for (int i = 0; i < fl_schema_count(reader->schema) && !in.failed; i++) {
        stored_value value = parse_value(&in, fl_schema_type(reader->schema, i));
        if (columns[i] && !in.failed)
            FL_TRY(put_value(reader, &value, place.offset, columns[i], slot, error));
    }
    return in.failed ? FL_DECLINED : FL_OK;
}

static bool put_slice(const stored_value *value, const fl_kept_slice *slice) {
    const fl_array *list = &value->array;
    int64_t width = value->width > 0 ? value->width : fl_dtype_size(list->dtype);
    if (!list->data || list->missing || !fl_dtype_is_number(list->dtype) ||
        list->shape[0] != slice->list_length || list->size != (size_t)(list->shape[0] * width))
        return false;
    const char *first = (const char *)list->data + slice->items.start * width;
    int64_t count = slice->items.length;
    if (value->width == 0)
        return fl_cast(slice->out, FL_INT64, first, list->dtype, count, true) == count;
    fl_array room = {FL_INT64, .ndim = 1, .shape = {count}, .data = slice->out,
                     .size = (size_t)count * sizeof(int64_t)};
    return fl_narrow_list_read(first, value->width, &room);
}

bool fl_kept_rows_read_slice(fl_kept_reader *reader, fl_item_place place, int column,
                             const fl_kept_slice *slice) {
    if (!find_record(reader, 0, &place))
        return false;
    fl_reader in = read_sealed(reader, (fl_kept_row){slice->item, 0}, place);
    stored_value value = {0};
    for (int i = 0; i <= column && !in.failed; i++)
        value = parse_value(&in, fl_schema_type(reader->schema, i));
    return !in.failed && put_slice(&value, slice);
}

/* Each interpreter pickles the members of a set in an order of its own. An object's hash therefore
 * ignores the order of its bytes, and a large object's has only its size. */
uint64_t fl_kept_value_hash(uint64_t hash, const fl_array *array, uint64_t checksum) {
    hash = fl_hash(hash, array->size);
    hash = fl_hash_bytes(hash, array->shape, sizeof array->shape);
    if (array->missing)
        hash = fl_hash_bytes(hash, array->missing, count_items(array));
    if (array->dtype != FL_OBJECT)
        return array->data ? fl_hash_bytes(hash, array->data, array->size)
                           : fl_hash(hash, checksum);
    for (size_t i = 0; array->data && i < array->size; i++)
        hash += fl_hash(0, ((const uint8_t *)array->data)[i]);
    return hash;
}

bool fl_kept_rows_digest(fl_kept_reader *reader, int64_t item, fl_item_place place,
                         uint64_t *digest) {
    *digest = place.count;
    for (fl_kept_row row = {item, 0}; row.part < place.count; row.part++) {
        fl_item_place record = place;
        if (!find_record(reader, row.part, &record))
            return false;
        fl_reader in = read_sealed(reader, row, record);
        for (int i = 0; i < fl_schema_count(reader->schema) && !in.failed; i++) {
            stored_value value = parse_value(&in, fl_schema_type(reader->schema, i));
            *digest =
                fl_kept_value_hash(fl_hash(*digest, value.is_null), &value.array, value.checksum);
        }
        if (in.failed)
            return false;
    }
    return true;
}
