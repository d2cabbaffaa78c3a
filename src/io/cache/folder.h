/* Files in the cache folder, which any number of processes and machines may share. Each is written
 * whole or not at all and checked when it is read, and none is needed: whatever goes wrong here
 * only costs time. */
#pragma once

#include <limits.h>

#include "base/vector.h"

/* Start from a zeroed one. */
typedef struct fl_cache_key {
    uint64_t halves[2];
} fl_cache_key;

fl_cache_key fl_cache_key_add(fl_cache_key key, const void *bytes, size_t size);
/* A URL counts without those parts of its query that only sign it, and so change from run to run.
 */
fl_cache_key fl_cache_key_add_path(fl_cache_key key, const char *path);

/* Writes the path of a shelf, which is a subfolder. False if there is no cache folder. */
bool fl_cache_shelf(const char *shelf, char path[PATH_MAX]);
/* The same, having made it if that can be done. */
bool fl_cache_make_shelf(const char *shelf, char path[PATH_MAX]);

/* The size of what a file holds, or -1. */
int64_t fl_cache_size(const char *shelf, fl_cache_key key);
/* A damaged file is deleted. */
bool fl_cache_read(const char *shelf, fl_cache_key key, void *data, size_t size);
bool fl_cache_write(const char *shelf, fl_cache_key key, const void *data, size_t size);
/* A cache must not fill the disk that checkpoints go to. */
bool fl_cache_has_room(int file);
/* Opens a file on the shelf, with open's flags; -1 if that cannot be done. */
int fl_cache_open(const char *shelf, const char *name, int flags);

typedef struct fl_index_recipe {
    fl_cache_key key; /* must change with the index's format */
    fl_status (*build)(void *context, fl_vector *index, fl_error *error);
    void *context;
} fl_index_recipe;

/* Reads an index, or builds and stores it. If another process is building it, this waits or, unless
 * `patient`, returns FL_BUSY. */
FL_CHECKED fl_status fl_index_obtain(const fl_index_recipe *recipe, bool patient, fl_vector *index,
                                     fl_error *error);
