/* The fields that some rows of JSON have, and the kinds of value that each field has held.
 *
 * The fields form a tree. Its root stands for the rows themselves. A field that has held objects
 * has a member for each key, in the order in which the keys were first seen. A field that has held
 * lists has one more child, which stands for all their items.
 *
 * Each part of a corpus is surveyed separately, and the trees are then merged in order. */
#pragma once

#include "base/serial.h"
#include "formats/json/parser.h"

/* Fields are numbered from the root, and the root's number also stands for no field. */
enum { FL_JSON_ROOT = 0, FL_NO_FIELD = 0 };

/* A nested object is taken for a mapping, whose keys are data and not names, once it has had over
 * FL_MOST_JSON_MEMBERS different keys. So is one that gains a key when the tree has
 * FL_MOST_JSON_FIELDS fields. The rows themselves may have FL_MOST_JSON_FIELDS different keys. */
enum { FL_MOST_JSON_MEMBERS = 1000, FL_MOST_JSON_FIELDS = 50000 };

/* The traits of a value: its fl_json_kind, and then perhaps one or both of these. */
enum {
    FL_JSON_NEGATIVE = FL_JSON_OBJECT + 1, /* a whole number below zero */
    FL_JSON_WIDE,                          /* a number whose last digits a float64 may lose */
    FL_JSON_TRAITS
};

typedef struct fl_json_field {
    size_t name, name_size; /* the key, within the tree's `names` */
    int first_member, last_member, next_member, items;
    struct json_t *members; /* from a key to the member's number */
    bool is_mapping;        /* true if some members were left out for being too many */

    unsigned traits;                    /* a bit for each trait that any value has had */
    int64_t first_rows[FL_JSON_TRAITS]; /* for each of those traits, the first row that had it */
    int64_t objects;                    /* how many of the values were objects */
    int64_t appearances;                /* how many of the parent's objects had the key */
    int64_t latest_object;              /* the parent's `objects` when the key was last seen */
    int64_t bytes;                      /* the size of the strings and numbers */
    /* The length of every list that was not empty; or FL_UNEVEN; or 0 if there was no such list. */
    int64_t list_length;
} fl_json_field;

/* A zeroed struct is an empty tree. */
typedef struct fl_json_fields {
    fl_vector fields; /* of fl_json_field */
    fl_vector names;
} fl_json_fields;

/* Adds a parsed row, whose number is `row`. */
FL_CHECKED fl_status fl_json_fields_observe(fl_json_fields *tree, const fl_json_token *object,
                                            int64_t row, fl_error *error);
void fl_json_fields_write(const fl_json_fields *tree, fl_vector *out);
/* Adds a tree that was written, whose rows are numbered from `first_row` here. Bad input fails the
 * reader. */
FL_CHECKED fl_status fl_json_fields_merge(fl_json_fields *tree, fl_reader *in, int64_t first_row,
                                          fl_error *error);
void fl_json_fields_free(fl_json_fields *tree);

static inline int fl_json_field_count(const fl_json_fields *tree) {
    return (int)FL_VECTOR_COUNT(&tree->fields, fl_json_field);
}

static inline fl_json_field *fl_json_field_at(const fl_json_fields *tree, int field) {
    return (fl_json_field *)tree->fields.data + field;
}

static inline fl_bytes fl_json_field_name(const fl_json_fields *tree, int field) {
    const fl_json_field *self = fl_json_field_at(tree, field);
    return (fl_bytes){(const uint8_t *)tree->names.data + self->name, self->name_size};
}

static inline bool fl_json_field_has(const fl_json_field *field, int trait) {
    return field->traits >> trait & 1;
}

/* Returns the member that has this key, or FL_NO_FIELD. `previous` is the member that came just
 * before the key, or FL_NO_FIELD. It saves a search while keys come in their usual order. */
int fl_json_find_member(const fl_json_fields *tree, int parent, int previous, fl_bytes key);
