/* The list of files behind a source that has many rows in each file, such as Parquet, CSV or tar.
 * For a source with one row for each file, see sources/folders/listing.h. */
#pragma once

#include "column/column.h"
#include "io/cache/folder.h"
#include "io/path.h"
#include "io/storage.h"

/* Saved datasets hold this struct's bytes, so its layout must not change. */
typedef struct fl_file {
    int64_t size, version;
    /* The offset, in the file's path, of its relative path. The relative path is the part that
     * stays the same when the dataset is copied elsewhere. */
    int64_t relative;
} fl_file;

/* Start from a zeroed struct, and free it after a failure too. */
typedef struct fl_files {
    fl_storage *storage; /* owned */
    fl_strings paths;    /* absolute */
    fl_vector details;   /* of fl_file; one for each path */
} fl_files;

/* Says which files to look for in a folder. */
typedef struct fl_file_format {
    const char *plural; /* for messages, such as "CSV files" */
    bool (*has_usual_name)(const char *name);
    /* Optional. The extension of files that are left out without a warning, such as "txt". */
    const char *notes_extension;
} fl_file_format;

/* Finds the files that the user's paths stand for. A folder gives its files that have a usual name.
 * If it has none, it gives its files that have no extension. Names that begin with "_" or "." are
 * passed over, because writers use such names for their own records. A path that gives no file is
 * an FL_ERROR_NOT_FOUND. `storage` may be NULL. */
FL_CHECKED fl_status fl_files_find(fl_files *files, fl_names paths, const fl_file_format *format,
                                   fl_storage *storage, fl_error *error);
void fl_files_free(fl_files *files);
void fl_files_save(const fl_files *files, fl_vector *out);
FL_CHECKED fl_status fl_files_load(fl_files *files, fl_reader *in, fl_error *error);

static inline int64_t fl_files_count(const fl_files *files) {
    return (int64_t)fl_strings_view(&files->paths).count;
}

fl_object fl_files_object(const fl_files *files, int64_t index);
/* Returns the file's relative path, as fl_file defines it. */
const char *fl_files_relative(const fl_files *files, int64_t index);
/* If `status` is a failure, puts the file's path before the message. Returns `status`. */
FL_CHECKED fl_status fl_files_blame(const fl_files *files, int64_t index, fl_status status,
                                    fl_error *error);
/* Returns true if any of the files is remote. */
bool fl_files_are_remote(const fl_files *files);
/* Returns a hash of the files' relative paths and sizes, for a source's identity. */
uint64_t fl_files_identity(const fl_files *files);
/* Returns the key under which the cache folder keeps an index of this version of a file. `purpose`
 * names the kind of index and the version of its format, such as "tar members 1". */
fl_cache_key fl_files_key(const fl_files *files, int64_t index, const char *purpose);

/* Returns how many threads should open files at once. Remote files get more threads, because those
 * threads mostly wait. */
int64_t fl_opening_threads(bool is_remote);

/* ---- Partitions: folders such as year=2024, as Hive, Spark and pyarrow write them */

/* Adds to `keys` each partition key, such as "year", that is in any file's relative path. */
FL_CHECKED fl_status fl_partition_keys(const fl_files *files, fl_strings *keys, fl_error *error);
/* Makes a column with each file's value for the key. The column is int64 if every value is a whole
 * number in its plainest spelling, and text otherwise. Free the column after a failure too. */
FL_CHECKED fl_status fl_partition_values(const fl_files *files, const char *key, fl_column *out,
                                         fl_error *error);
