#include "io/cache/kv_table.h"

#include <stdlib.h>

#include "base/numbers.h"

enum { FIRST_CAPACITY = 256, COST_OF_HOLDING = 48 };

static bool charge(fl_kv_table *table, size_t bytes) {
    bool fits = table->memory + (int64_t)bytes <= table->limit &&
                fl_budget_charge(table->budget, (int64_t)bytes, NULL) == FL_OK;
    table->memory += fits ? (int64_t)bytes : 0;
    return fits;
}

static void refund(fl_kv_table *table, size_t bytes) {
    fl_budget_refund(table->budget, (int64_t)bytes);
    table->memory -= (int64_t)bytes;
}

/* Returns the key's entry, or the empty entry where the key would go. Keys are already hashes. */
static fl_kv_entry *place_of(fl_kv_entry *entries, size_t capacity, uint64_t key) {
    size_t at = key & (capacity - 1);
    while (entries[at].key != 0 && entries[at].key != key)
        at = (at + 1) & (capacity - 1);
    return &entries[at];
}

fl_kv_entry fl_kv_table_find(const fl_kv_table *table, uint64_t key) {
    return table->entries ? *place_of(table->entries, table->capacity, key) : (fl_kv_entry){0};
}

static fl_held_value **held_values(const fl_kv_table *table) {
    return (fl_held_value **)table->held.data;
}

const fl_held_value *fl_kv_table_held(const fl_kv_table *table, fl_kv_entry entry) {
    return entry.place < 0 ? held_values(table)[-1 - entry.place] : NULL;
}

static bool make_room(fl_kv_table *table) {
    if (table->count < table->capacity / 4 * 3)
        return true;
    size_t capacity = table->capacity > 0 ? 2 * table->capacity : FIRST_CAPACITY;
    if (!charge(table, capacity * sizeof(fl_kv_entry)))
        return false;
    fl_kv_entry *entries = calloc(capacity, sizeof *entries);
    for (size_t i = 0; entries && i < table->capacity; i++)
        if (table->entries[i].key != 0)
            *place_of(entries, capacity, table->entries[i].key) = table->entries[i];
    refund(table, (entries ? table->capacity : capacity) * sizeof(fl_kv_entry));
    if (!entries)
        return false;
    free(table->entries);
    table->entries = entries;
    table->capacity = capacity;
    return true;
}

static void free_held(fl_kv_table *table, size_t index) {
    fl_held_value **value = &held_values(table)[index];
    refund(table, (*value)->size + COST_OF_HOLDING);
    free(*value);
    *value = NULL;
    if (--table->held_count == 0)
        table->held.size = 0;
}

bool fl_kv_table_set(fl_kv_table *table, fl_kv_entry entry) {
    if (entry.key == 0)
        return true;
    if (fl_kv_table_find(table, entry.key).key == 0 && !make_room(table))
        return false;
    fl_kv_entry *place = place_of(table->entries, table->capacity, entry.key);
    if (place->place < 0)
        free_held(table, (size_t)(-1 - place->place));
    table->count += place->key == 0;
    *place = entry;
    return true;
}

uint8_t *fl_kv_table_hold(fl_kv_table *table, uint64_t key, size_t size) {
    if (key == 0 || fl_kv_table_find(table, key).place < 0 || !make_room(table) ||
        !charge(table, size + COST_OF_HOLDING))
        return NULL;
    fl_held_value *value = malloc(sizeof *value + size);
    if (value)
        fl_vector_add(&table->held, (const void *)&value, sizeof(fl_held_value *));
    if (!value || table->held.failed) {
        refund(table, size + COST_OF_HOLDING);
        free(value);
        return NULL;
    }
    *value = (fl_held_value){key, size};
    table->held_count++;
    fl_kv_table_set(table,
                    (fl_kv_entry){key, -(int64_t)FL_VECTOR_COUNT(&table->held, fl_held_value *)});
    return value->bytes;
}

void fl_kv_table_list_held(const fl_kv_table *table, fl_vector *list) {
    size_t count = FL_VECTOR_COUNT(&table->held, fl_held_value *), bytes = 0;
    for (size_t i = 0; i < count && bytes < 32 * FL_MIB; i++) {
        const fl_held_value *value = held_values(table)[i];
        if (!value)
            continue;
        fl_vector_add(list, (const void *)&value, sizeof(fl_held_value *));
        bytes += value->size;
    }
}

void fl_kv_table_clear(fl_kv_table *table) {
    for (size_t i = 0; i < FL_VECTOR_COUNT(&table->held, fl_held_value *); i++)
        free(held_values(table)[i]);
    fl_vector_free(&table->held);
    free(table->entries);
    refund(table, (size_t)table->memory);
    *table = (fl_kv_table){.budget = table->budget, .limit = table->limit};
}
