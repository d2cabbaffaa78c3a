/* The store of the file system, whether a local disk or a mounted one. The functions here serve the
 * parts of src/io that have files of their own, such as the cache folder, and need no storage.
 *
 * Files are read with pread and never mapped, because reading a mapped file that has shrunk kills
 * the process. */
#pragma once

#include "base/memory.h"
#include "io/object.h"

/* These two work as fl_storage_read and fl_storage_read_whole do. */
FL_CHECKED fl_status fl_local_read(fl_object object, int64_t offset, void *data, size_t size,
                                   fl_error *error);
FL_CHECKED fl_status fl_local_read_whole(const char *path, fl_budget *budget, fl_buffer **out,
                                         fl_error *error);

/* Opens a file, and checks that it still matches `object`. An unknown size is filled in. */
FL_CHECKED fl_status fl_local_open(fl_object *object, int *out, fl_error *error);
/* Repeats that check for a file that is open. */
FL_CHECKED fl_status fl_local_check_unchanged(int file, fl_object *object, fl_error *error);
/* Reads exactly `size` bytes of an open file. */
FL_CHECKED fl_status fl_local_read_open(int file, int64_t offset, uint8_t *data, size_t size,
                                        fl_error *error);

/* Writes all of `data` to an open file. On failure it returns false, and errno says why. */
bool fl_local_write(int file, int64_t offset, const void *data, size_t size);
