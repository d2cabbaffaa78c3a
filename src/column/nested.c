/* Writes and reads the bytes of nested values. */
#include "column/nested.h"

#include <stdlib.h>

#include "base/input_limits.h"
#include "base/numbers.h"
#include "feedline_front.h"

enum { KIND_SHIFT = 4, DTYPE_MASK = 15, TAG_SIZE = 1, HEADER_SIZE = TAG_SIZE + sizeof(uint32_t) };

static bool has_count(fl_item_kind kind) { return kind != FL_ITEM_NULL && kind != FL_ITEM_NUMBER; }

static bool has_pairs(fl_item_kind kind) { return kind == FL_ITEM_STRUCT || kind == FL_ITEM_MAP; }

/* ---- Writing */

static int64_t largest_value(void) { return fl_min(fl_limit_value(FL_LIMIT_ROW), UINT32_MAX); }

static void add_item(fl_nested_builder *self, fl_item item) {
    size_t header = has_count(item.kind) ? HEADER_SIZE : TAG_SIZE;
    self->items++;
    self->is_too_large |= self->bytes.size + header + item.size > (size_t)largest_value();
    uint8_t *at = self->is_too_large ? NULL : fl_vector_extend(&self->bytes, header + item.size);
    if (!at)
        return;
    *at = (uint8_t)(item.kind << KIND_SHIFT | item.dtype);
    if (has_count(item.kind))
        memcpy(at + TAG_SIZE, &(uint32_t){(uint32_t)item.count}, sizeof(uint32_t));
    if (item.size > 0)
        memcpy(at + header, item.data, item.size);
}

fl_open_item fl_nested_begin(fl_nested_builder *builder, fl_item_kind kind) {
    size_t offset = builder->bytes.size;
    add_item(builder, (fl_item){.kind = kind});
    builder->is_too_deep |= ++builder->depth > fl_limit_value(FL_LIMIT_NESTING);
    fl_open_item container = {offset, builder->items};
    builder->items = 0;
    return container;
}

void fl_nested_end(fl_nested_builder *builder, fl_open_item container) {
    if (!fl_nested_has_failed(builder)) {
        uint8_t *at = (uint8_t *)builder->bytes.data + container.offset;
        int64_t count = builder->items / (has_pairs((fl_item_kind)(*at >> KIND_SHIFT)) ? 2 : 1);
        memcpy(at + TAG_SIZE, &(uint32_t){(uint32_t)count}, sizeof(uint32_t));
    }
    builder->items = container.outer_items;
    builder->depth--;
}

void fl_nested_add_null(fl_nested_builder *builder) {
    add_item(builder, (fl_item){.kind = FL_ITEM_NULL});
}

void fl_nested_add_number(fl_nested_builder *builder, fl_dtype dtype, const void *number) {
    add_item(builder, (fl_item){FL_ITEM_NUMBER, dtype, 1, number, (size_t)fl_dtype_size(dtype)});
}

void fl_nested_add_numbers(fl_nested_builder *builder, fl_dtype dtype, const void *numbers,
                           int64_t count) {
    size_t size = (size_t)fl_size_product(count, fl_dtype_size(dtype));
    add_item(builder, (fl_item){FL_ITEM_NUMBERS, dtype, count, numbers, size});
}

void fl_nested_add_string(fl_nested_builder *builder, fl_dtype dtype, fl_bytes string) {
    add_item(builder,
             (fl_item){FL_ITEM_STRING, dtype, (int64_t)string.size, string.data, string.size});
}

fl_status fl_nested_add_changed(fl_nested_builder *builder, fl_item numbers,
                                fl_number_change change, fl_error *error) {
    size_t size = (size_t)(numbers.count * fl_dtype_size(change.dtype));
    fl_array changed = {change.dtype, 1, {numbers.count}, .data = malloc(size + 1), .size = size};
    if (!changed.data)
        return FL_OUT_OF_MEMORY(error);
    int64_t done =
        fl_cast(changed.data, change.dtype, numbers.data, numbers.dtype, numbers.count, false);
    fl_status status =
        done < numbers.count
            ? FL_FAIL(error, FL_ERROR_DATA, "%s cannot hold %.17g", fl_dtype_name(change.dtype),
                      fl_number_at(numbers.data, numbers.dtype, done))
            : fl_time_convert(&changed, change.from, change.to, error);
    if (status == FL_OK)
        add_item(builder, (fl_item){numbers.kind, change.dtype, numbers.count, changed.data, size});
    free(changed.data);
    return status;
}

static void add_axis(fl_nested_builder *self, const fl_array *array, int axis, const uint8_t *at) {
    if (axis == array->ndim - 1) {
        fl_nested_add_numbers(self, array->dtype, at, array->shape[axis]);
        return;
    }
    int64_t stride = fl_shape_bytes(array->dtype, array->ndim - axis - 1, array->shape + axis + 1);
    fl_open_item list = fl_nested_begin(self, FL_ITEM_LIST);
    for (int64_t i = 0; i < array->shape[axis] && !fl_nested_has_failed(self); i++)
        add_axis(self, array, axis + 1, at + i * stride);
    fl_nested_end(self, list);
}

void fl_nested_add_array(fl_nested_builder *builder, const fl_array *array) {
    if (array->ndim == 0)
        fl_nested_add_number(builder, array->dtype, array->data);
    else
        add_axis(builder, array, 0, array->data);
}

fl_status fl_nested_finish(fl_nested_builder *builder, fl_array *out, fl_error *error) {
    fl_nested_builder ended = *builder;
    *builder = (fl_nested_builder){.bytes = {ended.bytes.data, 0, ended.bytes.capacity}};
    if (ended.is_too_deep)
        return fl_limit_check(FL_LIMIT_NESTING, INT64_MAX, "its nesting", error);
    if (ended.is_too_large) {
        FL_TRY(fl_limit_check(FL_LIMIT_ROW, largest_value() + 1, "its size", error));
        return FL_FAIL(error, FL_ERROR_DATA, "a nested value must be smaller than 4 GiB");
    }
    FL_TRY(fl_vector_check(&ended.bytes, error));
    *out = (fl_array){.dtype = FL_NESTED, .data = ended.bytes.data, .size = ended.bytes.size};
    return FL_OK;
}

fl_status fl_nested_encode(const fl_item *items, size_t count, fl_array *out, fl_error *error) {
    fl_nested_builder builder = {0};
    for (size_t i = 0; i < count; i++)
        add_item(&builder, items[i]);
    fl_status status = fl_nested_finish(&builder, out, error);
    if (status != FL_OK)
        fl_nested_builder_free(&builder);
    return status;
}

void fl_nested_builder_free(fl_nested_builder *builder) {
    fl_vector_free(&builder->bytes);
    *builder = (fl_nested_builder){0};
}

/* ---- Reading */

bool fl_nested_next(const fl_array *value, size_t *offset, fl_item *out) {
    if (value->dtype != FL_NESTED || !value->data || *offset >= value->size)
        return false;
    fl_bytes in = {(const uint8_t *)value->data + *offset, value->size - *offset};
    uint8_t tag = *fl_bytes_take(&in, TAG_SIZE);
    fl_item item = {(fl_item_kind)(tag >> KIND_SHIFT), (fl_dtype)(tag & DTYPE_MASK)};
    const uint8_t *count = has_count(item.kind) ? fl_bytes_take(&in, sizeof(uint32_t)) : NULL;
    item.count = count ? fl_load_le32(count) : item.kind == FL_ITEM_NUMBER;
    bool is_string = item.kind == FL_ITEM_STRING;
    bool has_data = is_string || item.kind == FL_ITEM_NUMBER || item.kind == FL_ITEM_NUMBERS;
    bool has_its_dtype = is_string ? item.dtype == FL_TEXT || item.dtype == FL_BYTES
                                   : fl_dtype_is_number(item.dtype);
    /* Whatever a container counts takes at least a byte, so no count can exceed the rest. */
    if (item.kind > FL_ITEM_MAP || (has_count(item.kind) && !count) || !has_its_dtype ||
        (size_t)item.count > in.size)
        return false;
    item.size = has_data ? (size_t)(item.count * fl_dtype_size(item.dtype)) : 0;
    if (has_data && !(item.data = fl_bytes_take(&in, item.size)))
        return false;
    *offset = value->size - in.size;
    *out = item;
    return true;
}

fl_status fl_nested_convert(const fl_array *value, fl_number_change change, fl_column *column,
                            int64_t row, fl_error *error) {
    fl_nested_builder builder = {0};
    fl_status status = FL_OK;
    fl_item item;
    for (size_t offset = 0; status == FL_OK && fl_nested_next(value, &offset, &item);)
        if (item.kind == FL_ITEM_NUMBER || item.kind == FL_ITEM_NUMBERS)
            status = fl_nested_add_changed(&builder, item, change, error);
        else
            add_item(&builder, item);
    if (status == FL_OK)
        status = fl_nested_store(&builder, NULL, column, row, error);
    fl_nested_builder_free(&builder);
    return status;
}

bool fl_item_number(const fl_item *item, int64_t index, fl_dtype dtype, void *out) {
    if ((item->kind != FL_ITEM_NUMBER && item->kind != FL_ITEM_NUMBERS) || index < 0 ||
        index >= item->count || !fl_dtype_is_number(dtype))
        return false;
    const uint8_t *number = (const uint8_t *)item->data + index * fl_dtype_size(item->dtype);
    return fl_cast(out, dtype, number, item->dtype, 1, true) == 1;
}

static bool skip_value(const fl_array *value, size_t *offset, int depth, fl_item *item) {
    if (depth > FL_MOST_NESTING || !fl_nested_next(value, offset, item))
        return false;
    for (int64_t i = 0; item->kind >= FL_ITEM_LIST && i < item->count; i++) {
        fl_item inner;
        if (!skip_value(value, offset, depth + 1, &inner) ||
            (item->kind == FL_ITEM_STRUCT && inner.dtype != FL_TEXT) ||
            (has_pairs(item->kind) && !skip_value(value, offset, depth + 1, &inner)))
            return false;
    }
    return true;
}

void fl_nested_pass_value(const fl_array *value, size_t *offset, fl_nested_builder *builder) {
    size_t start = *offset;
    if (!skip_value(value, offset, 0, &(fl_item){0}) || !builder)
        return;
    builder->items++;
    fl_vector_add(&builder->bytes, (const uint8_t *)value->data + start, *offset - start);
}

bool fl_nested_is_sound(const fl_array *value) {
    size_t offset = 0;
    return skip_value(value, &offset, 0, &(fl_item){0}) && offset == value->size;
}
