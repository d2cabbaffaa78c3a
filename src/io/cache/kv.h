/* Many small values, by the hashes of what they were made from, in two files of the cache folder
 * that any number of processes add to. As with the rest of that folder, whatever goes wrong here
 * only costs time: a value is checked whenever it is read.
 *
 * Memory holds where each lies, and the values that are still to be written or cannot be. */
#pragma once

#include "base/memory.h"
#include "io/cache/folder.h"

typedef struct fl_pack fl_pack;

/* `name` must change with the format of the values. It takes up to `memory` from the budget, which
 * must outlive it. NULL if memory ran out. */
fl_pack *fl_pack_create(const char *shelf, fl_cache_key name, fl_budget *budget, int64_t memory);
void fl_pack_destroy(fl_pack *pack);

/* If it is not found, `value` may still have been written to. */
bool fl_pack_find(fl_pack *pack, fl_cache_key key, void *value, size_t size);
void fl_pack_add(fl_pack *pack, fl_cache_key key, const void *value, size_t size);
/* Writes what has been added, and learns what others have. It does nothing if another thread is at
 * it, or if it was slow a moment ago. */
void fl_pack_sync(fl_pack *pack);
/* Gives its memory back. */
void fl_pack_forget(fl_pack *pack);
