/* Reads small ranges of local files on the calling thread, with one system call for each.
 *
 * Handing a read to a reader thread, which opens and closes the file, costs ten times as much as
 * copying a kilobyte from the page cache. Here the files stay open. To keep many reads in flight on
 * a slow disk, try every range first, and only then wait for those that were not in memory.
 *
 * A process keeps at most a quarter of its limit on descriptors open in this way. Files beyond that
 * are opened for each read. */
#pragma once

#include "io/object.h"

/* A table of descriptors, for files that the caller numbers. Any thread may use it. */
typedef struct fl_open_files fl_open_files;

FL_CHECKED fl_status fl_open_files_create(int64_t count, fl_open_files **out, fl_error *error);
/* `files` may be NULL. */
void fl_open_files_destroy(fl_open_files *files);

enum { FL_REMEMBERED_CHECKS = 128 };

/* A short series of reads by one thread. The series checks once that each file is unchanged. Set
 * `files`, and zero the rest. */
typedef struct fl_read_series {
    fl_open_files *files;
    int64_t checked[FL_REMEMBERED_CHECKS]; /* a hash table of file numbers, each plus one */
} fl_read_series;

typedef struct fl_small_read {
    int64_t file; /* its number in the table */
    fl_object object;
    int64_t offset;
    void *data;
    size_t size;
} fl_small_read;

/* Makes the read and returns true, if the bytes are in memory. Otherwise asks the system to start
 * fetching them, and returns false. A failure also returns false. */
bool fl_read_series_try(fl_read_series *series, const fl_small_read *read);
/* Makes the read, however long that takes. */
FL_CHECKED fl_status fl_read_series_wait(fl_read_series *series, const fl_small_read *read,
                                         fl_error *error);
