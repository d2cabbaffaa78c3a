/* Many small values, by the hashes of what they were made from, in two files of the cache folder
 * that any number of processes add to. As with the rest of that folder, whatever goes wrong here
 * only costs time: a value is checked whenever it is read.
 *
 * Memory holds where each lies, and the values that are still to be written or cannot be. */
#pragma once

#include "base/memory.h"
#include "io/cache/folder.h"

typedef struct fl_kv fl_kv;

/* `name` must change with the format of the values. It takes up to `memory` from the budget, which
 * must outlive it. NULL if memory ran out. */
fl_kv *fl_kv_create(const char *shelf, fl_cache_key name, fl_budget *budget, int64_t memory);
void fl_kv_destroy(fl_kv *kv);

/* If it is not found, `value` may still have been written to. */
bool fl_kv_find(fl_kv *kv, fl_cache_key key, void *value, size_t size);
void fl_kv_add(fl_kv *kv, fl_cache_key key, const void *value, size_t size);
/* Writes what has been added, and learns what others have. It does nothing if another thread is at
 * it, or if it was slow a moment ago. */
void fl_kv_sync(fl_kv *kv);
/* Gives its memory back. */
void fl_kv_forget(fl_kv *kv);
