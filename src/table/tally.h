/* A tally counts how often each distinct value occurs, and numbers the values from 0 in order of
 * first appearance. It is a hash table in memory, and takes no lock.
 *
 * A value is identified by its key. The key of a text is the text itself. The key of a whole number
 * is its decimal digits, whatever its type, so 3, 3.0 and "3" are one category. */
#pragma once

#include "column/column.h"

/* A zeroed fl_tally is an empty tally. */
typedef struct fl_tally {
    fl_vector keys, entries; /* the keys end to end, and each key's end offset and count */
    struct fl_bucket *buckets;
    uint64_t mask; /* the number of buckets minus one */
} fl_tally;

/* Space for the key of a number. */
typedef struct fl_key_room {
    uint8_t bytes[24];
} fl_key_room;

/* Returns the key of a number, which points into `room`. For NaN the key's `data` is NULL. */
fl_bytes fl_key_of_number(const void *number, fl_dtype dtype, fl_key_room *room);

/* Returns the key of a row, in a dense column of numbers or a column of strings. The key points
 * into the column or into `room`. For a null or NaN its `data` is NULL. */
static inline fl_bytes fl_key_at(const fl_column *column, int64_t slot, fl_key_room *room) {
    if (!column->dense)
        return (fl_bytes){fl_column_cell(column, slot)->data, fl_column_cell(column, slot)->size};
    bool is_null = column->missing && column->missing[slot];
    return is_null ? (fl_bytes){0}
                   : fl_key_of_number(fl_column_slot(column, slot), column->type.dtype, room);
}

/* The same, for an item of a list. Every item of a list that has no `data` is null. */
static inline fl_bytes fl_key_of_item(const fl_array *list, int64_t item, fl_key_room *room) {
    const uint8_t *data = list->data;
    if (!data || (list->missing && list->missing[item]))
        return (fl_bytes){0};
    if (fl_dtype_is_number(list->dtype))
        return fl_key_of_number(data + item * fl_dtype_size(list->dtype), list->dtype, room);
    const int64_t *offsets = list->data;
    return (fl_bytes){data + offsets[item], (size_t)(offsets[item + 1] - offsets[item])};
}

/* Formats a key for a message. */
fl_label fl_key_label(fl_bytes key);
/* Returns a new JSON value for a key from a column of `dtype`, or NULL if JSON cannot hold the
 * value. Jansson's integers end at 2^63 - 1, so a larger integer becomes a string of digits. */
struct json_t *fl_key_to_json(fl_bytes key, fl_dtype dtype);
/* Returns the key of a JSON string, number or boolean, which points into `json` or `room`. For any
 * other JSON value the key's `data` is NULL. */
fl_bytes fl_key_from_json(const struct json_t *json, fl_key_room *room);

/* Adds `times` to a key's count. A new key is copied. */
FL_CHECKED fl_status fl_tally_add(fl_tally *tally, fl_bytes key, int64_t times, fl_error *error);
/* Returns the key's number, or -1 if the key has not been added. */
int64_t fl_tally_find(const fl_tally *tally, fl_bytes key);
int64_t fl_tally_size(const fl_tally *tally);
/* These return a key and its count, given the key's number. The key is valid until the next
 * fl_tally_add. */
fl_bytes fl_tally_key(const fl_tally *tally, int64_t number);
int64_t fl_tally_times(const fl_tally *tally, int64_t number);
/* Returns the numbers of all the keys, sorted by value, or NULL if memory ran out. The caller must
 * free the array. Keys are compared as numbers if `are_numbers` is true, and otherwise as bytes. */
int64_t *fl_tally_sort(const fl_tally *tally, bool are_numbers);
void fl_tally_free(fl_tally *tally);
