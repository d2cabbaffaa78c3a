/* Wraps any store's reads in the disk cache. Each function tries the cache first. On a miss it
 * calls the store's function of the same name, and offers the result to the cache. */
#pragma once

#include "io/cache/ranges.h"
#include "io/store.h"

FL_CHECKED fl_status fl_cached_read(fl_disk_cache *cache, fl_store *store, fl_object object,
                                    int64_t offset, void *data, size_t size, fl_error *error);
FL_CHECKED fl_status fl_cached_read_whole(fl_disk_cache *cache, fl_store *store, const char *path,
                                          fl_budget *budget, fl_buffer **out, fl_error *error);
