/* Distinct values, numbered in the order of their arrival, and how often each has come.
 *
 * A value is known by a key. That of a text is the text and that of a whole number is its digits,
 * whatever its type, so 3, 3.0 and "3" are one category. */
#pragma once

#include "column/column.h"

/* Start from a zeroed one. */
typedef struct fl_tally {
    fl_vector keys, entries;
    struct fl_bucket *buckets;
    uint64_t mask;
} fl_tally;

typedef struct fl_key_room {
    uint8_t bytes[24];
} fl_key_room;

/* A key's data is NULL for a null or a NaN, and otherwise may lie in `room`. */
fl_bytes fl_key_of_number(const void *number, fl_dtype dtype, fl_key_room *room);

static inline fl_bytes fl_key_at(const fl_column *column, int64_t slot, fl_key_room *room) {
    if (!column->dense)
        return (fl_bytes){fl_column_cell(column, slot)->data, fl_column_cell(column, slot)->size};
    bool is_null = column->missing && column->missing[slot];
    return is_null ? (fl_bytes){0}
                   : fl_key_of_number(fl_column_slot(column, slot), column->type.dtype, room);
}

/* For a message. */
fl_label fl_key_label(fl_bytes key);
/* NULL if JSON cannot hold it. */
struct json_t *fl_key_to_json(fl_bytes key, bool is_number);
/* Its data is NULL unless the JSON is a string, a number or a boolean. */
fl_bytes fl_key_from_json(const struct json_t *json, fl_key_room *room);

FL_CHECKED fl_status fl_tally_add(fl_tally *tally, fl_bytes key, int64_t times, fl_error *error);
/* The key's number, or -1. */
int64_t fl_tally_find(const fl_tally *tally, fl_bytes key);
int64_t fl_tally_size(const fl_tally *tally);
fl_bytes fl_tally_key(const fl_tally *tally, int64_t number);
int64_t fl_tally_times(const fl_tally *tally, int64_t number);
/* All their numbers, in the order of the values, for the caller to free; or NULL. */
int64_t *fl_tally_sort(const fl_tally *tally, bool are_numbers);
void fl_tally_free(fl_tally *tally);
