#include "formats/json/fields.h"

#include <jansson.h>

#include "base/input_limits.h"
#include "base/numbers.h"

/* ---- Growing the tree. Adding a field moves the others, so fields are passed by number. */

static fl_status add_field(fl_json_fields *tree, fl_bytes name, int *out, fl_error *error) {
    *out = fl_json_field_count(tree);
    fl_json_field field = {.name = tree->names.size, .name_size = name.size};
    fl_vector_add(&tree->names, name.data, name.size);
    FL_TRY(fl_vector_check(&tree->names, error));
    fl_vector_add(&tree->fields, &field, sizeof field);
    return fl_vector_check(&tree->fields, error);
}

static fl_status ensure_root(fl_json_fields *tree, fl_error *error) {
    return tree->fields.size > 0 ? FL_OK : add_field(tree, (fl_bytes){0}, &(int){0}, error);
}

static fl_status ensure_items(fl_json_fields *tree, int list, int *out, fl_error *error) {
    if ((*out = fl_json_field_at(tree, list)->items) != FL_NO_FIELD)
        return FL_OK;
    FL_TRY(add_field(tree, (fl_bytes){0}, out, error));
    fl_json_field_at(tree, list)->items = *out;
    return FL_OK;
}

int fl_json_find_member(const fl_json_fields *tree, int parent, int previous, fl_bytes key) {
    int guess = previous == FL_NO_FIELD ? fl_json_field_at(tree, parent)->first_member
                                        : fl_json_field_at(tree, previous)->next_member;
    fl_bytes name = fl_json_field_name(tree, guess);
    if (guess != FL_NO_FIELD && name.size == key.size && memcmp(name.data, key.data, key.size) == 0)
        return guess;
    const json_t *members = fl_json_field_at(tree, parent)->members;
    return (int)json_integer_value(json_object_getn(members, (const char *)key.data, key.size));
}

/* Nested keys that are data may fill the tree, but must not crowd out the keys of the rows. */
static bool has_room_for_member(const fl_json_fields *tree, int parent) {
    size_t members = json_object_size(fl_json_field_at(tree, parent)->members);
    if (parent == FL_JSON_ROOT)
        return members < FL_MOST_JSON_FIELDS;
    return members < FL_MOST_JSON_MEMBERS && fl_json_field_count(tree) < FL_MOST_JSON_FIELDS;
}

/* Gives FL_NO_FIELD, and marks the parent as a mapping, if there is no room for another member. */
static fl_status add_member(fl_json_fields *tree, int parent, fl_bytes key, int *out,
                            fl_error *error) {
    fl_json_field *owner = fl_json_field_at(tree, parent);
    owner->is_mapping |= !has_room_for_member(tree, parent);
    *out = FL_NO_FIELD;
    if (owner->is_mapping)
        return FL_OK;
    FL_TRY(add_field(tree, key, out, error));
    owner = fl_json_field_at(tree, parent);
    if (owner->last_member == FL_NO_FIELD)
        owner->first_member = *out;
    else
        fl_json_field_at(tree, owner->last_member)->next_member = *out;
    owner->last_member = *out;
    owner->members = owner->members ? owner->members : json_object();
    return json_object_setn_new_nocheck(owner->members, (const char *)key.data, key.size,
                                        json_integer(*out)) == 0
               ? FL_OK
               : FL_OUT_OF_MEMORY(error);
}

static fl_status ensure_member(fl_json_fields *tree, int parent, fl_bytes key, int *member,
                               fl_error *error) {
    *member = fl_json_find_member(tree, parent, *member, key);
    return *member != FL_NO_FIELD ? FL_OK : add_member(tree, parent, key, member, error);
}

static void note_trait(fl_json_field *field, int trait, int64_t row) {
    if (fl_json_field_has(field, trait))
        return;
    field->traits |= 1U << trait;
    field->first_rows[trait] = row;
}

static void note_length(fl_json_field *field, int64_t length) {
    if (length != 0 && length != field->list_length)
        field->list_length = field->list_length == 0 ? length : FL_UNEVEN;
}

void fl_json_fields_free(fl_json_fields *tree) {
    for (int field = 0; field < fl_json_field_count(tree); field++)
        json_decref(fl_json_field_at(tree, field)->members);
    fl_vector_free(&tree->fields);
    fl_vector_free(&tree->names);
}

/* ---- Observing rows */

static bool is_wide(const fl_json_token *value) {
    const int64_t exact = INT64_C(1) << 53;
    if (value->kind == FL_JSON_INTEGER)
        return value->integer > exact || value->integer < -exact;
    return value->kind == FL_JSON_UNSIGNED || value->kind == FL_JSON_HUGE;
}

static void observe_token(fl_json_field *field, const fl_json_token *value, int64_t row) {
    note_trait(field, (int)value->kind, row);
    if (value->kind == FL_JSON_INTEGER && value->integer < 0)
        note_trait(field, FL_JSON_NEGATIVE, row);
    if (is_wide(value))
        note_trait(field, FL_JSON_WIDE, row);
    if (value->kind == FL_JSON_TEXT)
        field->bytes += value->size;
    else if (value->kind != FL_JSON_NULL && value->kind < FL_JSON_TEXT)
        field->bytes += value->kind == FL_JSON_BOOL ? 1 : 8;
}

static fl_status observe(fl_json_fields *tree, int field, const fl_json_token *value, int64_t row,
                         fl_error *error);

static fl_status observe_items(fl_json_fields *tree, int field, const fl_json_token *list,
                               int64_t row, fl_error *error) {
    note_length(fl_json_field_at(tree, field), list->size);
    int items;
    FL_TRY(ensure_items(tree, field, &items, error));
    for (const fl_json_token *item = list + 1; item < list + list->extent;
         item = fl_json_after(item))
        FL_TRY(observe(tree, items, item, row, error));
    return FL_OK;
}

static fl_status observe_members(fl_json_fields *tree, int field, const fl_json_token *object,
                                 int64_t row, fl_error *error) {
    int64_t number = ++fl_json_field_at(tree, field)->objects;
    int member = FL_NO_FIELD;
    for (const fl_json_token *key = object + 1; key < object + object->extent;
         key = fl_json_after(key + 1)) {
        FL_TRY(ensure_member(tree, field, fl_json_text(key), &member, error));
        if (member == FL_NO_FIELD)
            continue;
        /* An object may have the same key twice. */
        fl_json_field *seen = fl_json_field_at(tree, member);
        seen->appearances += seen->latest_object != number;
        seen->latest_object = number;
        FL_TRY(observe(tree, member, key + 1, row, error));
    }
    return FL_OK;
}

static fl_status observe(fl_json_fields *tree, int field, const fl_json_token *value, int64_t row,
                         fl_error *error) {
    observe_token(fl_json_field_at(tree, field), value, row);
    if (value->kind == FL_JSON_LIST)
        return observe_items(tree, field, value, row, error);
    return value->kind == FL_JSON_OBJECT ? observe_members(tree, field, value, row, error) : FL_OK;
}

fl_status fl_json_fields_observe(fl_json_fields *tree, const fl_json_token *object, int64_t row,
                                 fl_error *error) {
    FL_TRY(ensure_root(tree, error));
    return observe(tree, FL_JSON_ROOT, object, row, error);
}

/* ---- Writing and merging. A field is its counts, then its items, and then its members. */

static void write_field(const fl_json_fields *tree, const fl_json_field *field, fl_vector *out) {
    int64_t counts[] = {field->traits,      field->is_mapping, field->objects,
                        field->appearances, field->bytes,      field->list_length - FL_UNEVEN};
    for (size_t i = 0; i < FL_COUNT(counts); i++)
        fl_write_small(out, counts[i]);
    for (int trait = 0; trait < FL_JSON_TRAITS; trait++)
        if (fl_json_field_has(field, trait))
            fl_write_small(out, field->first_rows[trait]);
    if (fl_json_field_has(field, FL_JSON_LIST))
        write_field(tree, fl_json_field_at(tree, field->items), out);
    fl_write_small(out, (int64_t)json_object_size(field->members));
    for (int member = field->first_member; member != FL_NO_FIELD;
         member = fl_json_field_at(tree, member)->next_member) {
        fl_bytes name = fl_json_field_name(tree, member);
        fl_write_bytes(out, name.data, name.size);
        write_field(tree, fl_json_field_at(tree, member), out);
    }
}

void fl_json_fields_write(const fl_json_fields *tree, fl_vector *out) {
    write_field(tree, tree->fields.size > 0 ? tree->fields.data : &(fl_json_field){0}, out);
}

typedef struct merger {
    fl_json_fields *tree;
    fl_reader *in;
    int64_t first_row;
} merger;

/* Returns the traits that were read. */
static unsigned merge_counts(const merger *self, fl_json_field *field) {
    unsigned traits = (unsigned)fl_read_small(self->in, (1 << FL_JSON_TRAITS) - 1);
    field->is_mapping |= fl_read_small(self->in, 1);
    int64_t *counts[] = {&field->objects, &field->appearances, &field->bytes};
    for (size_t i = 0; i < FL_COUNT(counts); i++)
        *counts[i] = fl_min(*counts[i] + fl_read_small(self->in, FL_HUGE_SIZE), FL_HUGE_SIZE);
    note_length(field, fl_read_small(self->in, UINT32_MAX) + FL_UNEVEN);
    for (int trait = 0; trait < FL_JSON_TRAITS; trait++)
        if (traits >> trait & 1)
            note_trait(field, trait, self->first_row + fl_read_small(self->in, FL_HUGE_SIZE));
    return traits;
}

/* A field that the tree has no room for is still read, but is not kept. */
static fl_status merge_field(const merger *self, int field, bool is_kept, int depth,
                             fl_error *error) {
    self->in->failed |= depth > FL_MOST_NESTING;
    if (self->in->failed)
        return FL_OK;
    fl_json_field unkept = {0};
    unsigned traits = merge_counts(self, is_kept ? fl_json_field_at(self->tree, field) : &unkept);
    if (traits >> FL_JSON_LIST & 1) {
        int items = FL_NO_FIELD;
        if (is_kept)
            FL_TRY(ensure_items(self->tree, field, &items, error));
        FL_TRY(merge_field(self, items, is_kept, depth + 1, error));
    }
    int member = FL_NO_FIELD;
    for (int64_t left = fl_read_small(self->in, FL_MOST_JSON_FIELDS); left > 0; left--) {
        fl_bytes key;
        key.data = fl_read_bytes(self->in, &key.size);
        if (self->in->failed)
            break;
        if (is_kept)
            FL_TRY(ensure_member(self->tree, field, key, &member, error));
        FL_TRY(merge_field(self, member, member != FL_NO_FIELD, depth + 1, error));
    }
    return FL_OK;
}

fl_status fl_json_fields_merge(fl_json_fields *tree, fl_reader *in, int64_t first_row,
                               fl_error *error) {
    FL_TRY(ensure_root(tree, error));
    return merge_field(&(merger){tree, in, first_row}, FL_JSON_ROOT, true, 0, error);
}
