/* A key-value store for many small values, kept in two files of the cache folder. A key is a hash
 * of whatever the value was computed from. Any number of threads and processes may add values.
 *
 * A value is checked whenever it is read, so a failure here costs time and is never an error.
 * Memory holds each value's place in the file, and the values that have not been written yet. */
#pragma once

#include "base/memory.h"
#include "io/cache/folder.h"

typedef struct fl_kv fl_kv;

/* `name` picks the files, and must change whenever the values' format does. The object takes up to
 * `memory` bytes from the budget, which must outlive the object. Returns NULL if memory ran out. */
fl_kv *fl_kv_create(const char *shelf, fl_cache_key name, fl_budget *budget, int64_t memory);
/* Names the dataset that the values are for. Call this before the first sync. */
void fl_kv_label(fl_kv *kv, const char *path);
/* Returns whether any process has written values under this name. */
bool fl_kv_exists(const char *shelf, fl_cache_key name);
/* Tries briefly to write the values that are still in memory. `kv` may be NULL. */
void fl_kv_destroy(fl_kv *kv);

/* Returns false if the key has no value of this size. `value` may then hold anything. */
bool fl_kv_find(fl_kv *kv, fl_cache_key key, void *value, size_t size);
/* Keeps the value in memory until the next sync. The value is dropped if there is no room. */
void fl_kv_add(fl_kv *kv, fl_cache_key key, const void *value, size_t size);
/* Writes the values that were added here, and reads the keys that other processes have added. Does
 * nothing if another thread is syncing, or if a recent sync was slow. */
void fl_kv_sync(fl_kv *kv);
/* Returns all memory to the budget. Unwritten values are lost, and a sync reads the keys again. */
void fl_kv_forget(fl_kv *kv);
