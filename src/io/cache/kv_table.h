/* The part of a key-value store (kv.h) that is in memory: a hash table from each key to its value's
 * place. A value is either in the file, or "held" in memory until it has been written. The table
 * does no I/O and no locking. */
#pragma once

#include "base/memory.h"
#include "base/vector.h"

typedef struct fl_kv_entry {
    uint64_t key;  /* 0 marks an empty entry. */
    int64_t place; /* An offset in the values file, or -1 - n for the nth held value. */
} fl_kv_entry;

typedef struct fl_held_value {
    uint64_t key;
    size_t size;
    uint8_t bytes[];
} fl_held_value;

/* To make a table, set `budget` and `limit`, and zero the rest. */
typedef struct fl_kv_table {
    fl_budget *budget;
    int64_t limit, memory; /* The bytes that the table may take, and has taken. */
    fl_kv_entry *entries;
    size_t count, capacity;
    fl_vector held; /* Of fl_held_value *. A value that has been written leaves a NULL. */
    size_t held_count;
} fl_kv_table;

/* Returns an empty entry if the key is absent. */
fl_kv_entry fl_kv_table_find(const fl_kv_table *table, uint64_t key);
/* Returns the entry's value if the value is held, and otherwise NULL. */
const fl_held_value *fl_kv_table_held(const fl_kv_table *table, fl_kv_entry entry);
/* Adds or replaces an entry, and frees any value held for its key. Returns false without room. */
bool fl_kv_table_set(fl_kv_table *table, fl_kv_entry entry);
/* Makes room to hold a value, and returns that room for the caller to fill. Returns NULL if there
 * is no room, or if a value is already held for the key. */
uint8_t *fl_kv_table_hold(fl_kv_table *table, uint64_t key, size_t size);
/* Appends to `list` a pointer to each held value, stopping after about 32 MiB of values. A held
 * value lives until fl_kv_table_set is called for its key, or the table is cleared. */
void fl_kv_table_list_held(const fl_kv_table *table, fl_vector *list);
void fl_kv_table_clear(fl_kv_table *table);
