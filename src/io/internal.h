/* The inside of a storage, for the files of src/io that route calls and for the tests' doubles. */
#pragma once

#include "io/cache/ranges.h"
#include "io/schemes.h"

/* Nothing here changes once the storage has been created, except its atomic counters. */
struct fl_storage {
    fl_references references;
    fl_storage_options options; /* The storage owns the strings and the filesystem. */
    fl_arguments arguments;     /* Owns the strings that the stores borrowed in `configure`. */
    fl_disk_cache cache;
    fl_store *stores[FL_STORE_CLASS_COUNT]; /* In the order of fl_store_classes. */
    /* Set by fl_storage_for_links. The original owns the options, and the stores that both have. */
    fl_storage *original;
    fl_store *mounted; /* If set, this store serves every path. The storage does not own it. */
};

/* The store that serves a resolved path. */
static inline fl_store *fl_storage_route(const fl_storage *storage, const char *path) {
    return storage->mounted ? storage->mounted : storage->stores[fl_store_index(path)];
}
