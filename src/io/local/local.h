/* The file system, local or mounted, as the store's functions of the same names describe. Files are
 * read with pread, never mapped: a mapped file that shrinks kills the process. */
#pragma once

#include "io/store.h"

FL_CHECKED fl_status fl_local_stat(const char *path, fl_entry *out, fl_error *error);
FL_CHECKED fl_status fl_local_list(const char *path, const fl_lister *lister, fl_error *error);
FL_CHECKED fl_status fl_local_read(fl_object object, int64_t offset, void *data, size_t size,
                                   fl_error *error);
FL_CHECKED fl_status fl_local_read_whole(const char *path, fl_budget *budget, fl_buffer **out,
                                         fl_error *error);

/* To an open file of our own. On failure errno says why. */
bool fl_local_write(int file, int64_t offset, const void *data, size_t size);
