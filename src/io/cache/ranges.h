/* Keeps what was fetched in the cache folder, up to a cap that all processes count towards.
 *
 * An epoch reads everything once, so dropping the least recently used would drop each piece just
 * before it is wanted again. Instead a full cache takes nothing more, unless it can drop what has
 * not been used since this store was made. */
#pragma once

#include <stdatomic.h>
#include <time.h>

#include "io/cache/folder.h"

typedef struct fl_disk_cache {
    int64_t cap; /* 0: it is off */
    struct timespec made_at;
    atomic_long next_sweep;
} fl_disk_cache;

void fl_disk_cache_init(fl_disk_cache *cache, int64_t cap);
/* -1 if it is not there. */
int64_t fl_disk_cache_size(const fl_disk_cache *cache, fl_cache_key key);
bool fl_disk_cache_read(const fl_disk_cache *cache, fl_cache_key key, void *data, size_t size);
void fl_disk_cache_write(fl_disk_cache *cache, fl_cache_key key, const void *data, size_t size);
