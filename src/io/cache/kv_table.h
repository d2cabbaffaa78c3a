/* What a key-value file keeps in memory: a hash table of where its values are. It does no I/O and
 * no locking.
 */
#pragma once

#include "base/memory.h"
#include "base/vector.h"

typedef struct fl_kv_entry {
    uint64_t key;  /* 0 for none */
    int64_t place; /* in the file; or -1 - n for the nth value that is held */
} fl_kv_entry;

typedef struct fl_held_value {
    uint64_t key;
    size_t size;
    uint8_t bytes[];
} fl_held_value;

/* Start from one with only its budget and its limit. */
typedef struct fl_kv_table {
    fl_budget *budget;
    int64_t limit, memory;
    fl_kv_entry *entries;
    size_t count, capacity;
    fl_vector held; /* of fl_held_value *; NULL where it has been written */
    size_t held_count;
} fl_kv_table;

fl_kv_entry fl_kv_table_find(const fl_kv_table *table, uint64_t key);
/* NULL unless the entry's value is held. */
const fl_held_value *fl_kv_table_held(const fl_kv_table *table, fl_kv_entry entry);
/* Frees any value that was held for the key. False if there is no room. */
bool fl_kv_table_set(fl_kv_table *table, fl_kv_entry entry);
/* Where to write the key's value; NULL if there is no room. */
uint8_t *fl_kv_table_hold(fl_kv_table *table, uint64_t key, size_t size);
/* Adds the held values, or 32 MiB of them, and their entries if they go at `offset`. */
void fl_kv_table_export(const fl_kv_table *table, int64_t offset, fl_vector *values,
                        fl_vector *entries);
void fl_kv_table_clear(fl_kv_table *table);
