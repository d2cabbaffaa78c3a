/* The disk cache keeps bytes that were fetched from a remote store in the cache folder. Its size
 * has a cap, which all processes that share the folder count towards.
 *
 * An epoch reads everything once, so evicting the least recently used range would evict each range
 * just before it is needed again. Instead, a full cache evicts only ranges that have not been used
 * since this storage was created. If there are none, the cache accepts nothing more. */
#pragma once

#include <stdatomic.h>
#include <time.h>

#include "io/cache/folder.h"

typedef struct fl_disk_cache {
    int64_t cap;             /* In bytes. 0 turns the cache off. */
    struct timespec made_at; /* A file last used before this time may be evicted. */
    atomic_long next_sweep;  /* No eviction is tried before this value of fl_now. */
} fl_disk_cache;

void fl_disk_cache_init(fl_disk_cache *cache, int64_t cap);
/* Returns the size of the data stored under the key, or -1 if there is none. */
int64_t fl_disk_cache_size(const fl_disk_cache *cache, fl_cache_key key);
/* Returns false on a miss, after which `data` may hold anything. */
bool fl_disk_cache_read(const fl_disk_cache *cache, fl_cache_key key, void *data, size_t size);
/* Stores the data if there is room for it under the cap. */
void fl_disk_cache_write(fl_disk_cache *cache, fl_cache_key key, const void *data, size_t size);
