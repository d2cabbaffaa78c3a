/* Labels are any column that has an entry for each box: numbers, strings or nested values. An entry
 * is dropped with its box, and is otherwise left as it is. */
#include "column/nested.h"
#include "steps/annotations/follower.h"

static fl_status bind(const fl_follower *self, fl_type *type, fl_error *error) {
    if (type->dtype == FL_OBJECT && self->drops_boxes)
        return FL_REFUSE(error, "entries cannot be dropped from Python objects, which is how lists "
                                "of strings are kept; turn them into numbers with map() first");
    if (type->ndim == 0 && type->dtype != FL_NESTED && type->dtype != FL_OBJECT)
        return FL_REFUSE(error,
                         "labels must have an entry for each box, but this is one %s for each row; "
                         "leave it out of labels=",
                         fl_type_label(type).text);
    if (self->drops_boxes && type->ndim > 0) {
        type->shape[0] = FL_UNEVEN;
        type->even_within_batch = false;
    }
    return FL_OK;
}

static void pick_entries(void *out, const void *in, size_t size, const fl_measurement *kept) {
    for (int64_t i = 0; i < kept->box_count; i++)
        memcpy((uint8_t *)out + (size_t)i * size,
               (const uint8_t *)in + (size_t)kept->boxes[i].index * size, size);
}

/* `flags` marks the null items of the kept entries, or is NULL. */
static fl_status keep_numbers(const fl_followed_row *row, const fl_array *value, const bool *flags,
                              fl_error *error) {
    fl_array result = *value;
    result.shape[0] = row->measurement.box_count;
    result.missing = flags;
    FL_TRY(fl_column_reserve_like(row->out, row->slot, &result, error));
    pick_entries(result.data, value->data,
                 (size_t)fl_shape_bytes(value->dtype, value->ndim - 1, value->shape + 1),
                 &row->measurement);
    return FL_OK;
}

static fl_status keep_strings(const fl_followed_row *row, const fl_array *value, const bool *flags,
                              fl_error *error) {
    const int64_t *offsets = value->data;
    fl_vector strings = {0};
    for (int64_t i = 0; i < row->measurement.box_count; i++) {
        const int64_t *ends = offsets + row->measurement.boxes[i].index;
        fl_bytes string = {(const uint8_t *)value->data + ends[0], (size_t)(ends[1] - ends[0])};
        fl_vector_add(&strings, &string, sizeof string);
    }
    fl_status status = fl_vector_check(&strings, error);
    if (status == FL_OK)
        status = fl_column_set_list(row->out, row->slot, strings.data, row->measurement.box_count,
                                    flags, error);
    fl_vector_free(&strings);
    return status;
}

static fl_status keep_items(const fl_followed_row *row, const fl_array *value, fl_error *error) {
    FL_TRY(fl_check_entries(row, value->shape[0], error));
    fl_buffer *room = NULL;
    const bool *flags = NULL;
    if (value->missing) {
        int64_t each = fl_shape_bytes(FL_BOOL, value->ndim - 1, value->shape + 1);
        int64_t count = each * row->measurement.box_count;
        FL_TRY(fl_buffer_create(row->budget, count, &room, error));
        pick_entries(room->data, value->missing, (size_t)each, &row->measurement);
        flags = memchr(room->data, true, (size_t)count) ? (const bool *)room->data : NULL;
    }
    fl_status status = fl_dtype_is_number(value->dtype) ? keep_numbers(row, value, flags, error)
                                                        : keep_strings(row, value, flags, error);
    fl_buffer_release(room);
    return status;
}

static fl_status keep_nested(const fl_followed_row *row, const fl_array *value, fl_error *error) {
    size_t offset = 0;
    fl_item list;
    if (!fl_nested_next(value, &offset, &list) || list.kind != FL_ITEM_LIST)
        return FL_FAIL(error, FL_ERROR_DATA, "labels must be a list with an entry for each box");
    FL_TRY(fl_check_entries(row, list.count, error));
    fl_nested_builder builder = {0};
    fl_open_item result = fl_nested_begin(&builder, FL_ITEM_LIST);
    for (int64_t entry = 0, kept = 0; kept < row->measurement.box_count; entry++) {
        bool is_kept = row->measurement.boxes[kept].index == entry;
        fl_nested_pass_value(value, &offset, is_kept ? &builder : NULL);
        kept += is_kept;
    }
    fl_nested_end(&builder, result);
    fl_status status = fl_nested_store(&builder, NULL, row->out, row->slot, error);
    fl_nested_builder_free(&builder);
    return status;
}

static fl_status replay(const fl_follower *self, const fl_followed_row *row, fl_error *error) {
    fl_array value = fl_entries_of(row);
    if (self->objects == FL_NO_OBJECTS || row->in->type.dtype == FL_OBJECT ||
        (!value.data && row->measurement.objects == 0))
        return fl_column_copy_row(row->out, row->slot, row->in, row->slot, error);
    if (!value.data)
        return fl_check_entries(row, 0, error);
    return value.dtype == FL_NESTED ? keep_nested(row, &value, error)
                                    : keep_items(row, &value, error);
}

const fl_follower_class fl_label_follower = {.bind = bind, .replay = replay};
