/* The files of a dataset that has many rows to a file. */
#pragma once

#include "io/cache/folder.h"
#include "io/path.h"
#include "io/storage.h"

typedef struct fl_file {
    int64_t size, version;
    int64_t relative; /* where the part of its path begins that travels with the data */
} fl_file;

/* Start from a zeroed one. */
typedef struct fl_files {
    fl_storage *storage;
    fl_strings paths;
    fl_vector details; /* of fl_file */
} fl_files;

typedef struct fl_file_format {
    const char *plural;
    bool (*has_usual_name)(const char *name);
} fl_file_format;

/* In a folder, those with the usual names or, failing any, those without an extension. Names that
 * begin with "_" or "." are writers' own business. `storage` may be NULL. */
FL_CHECKED fl_status fl_files_find(fl_files *files, fl_names paths, const fl_file_format *format,
                                   fl_storage *storage, fl_error *error);
void fl_files_free(fl_files *files);
void fl_files_save(const fl_files *files, fl_vector *out);
FL_CHECKED fl_status fl_files_load(fl_files *files, fl_reader *in, fl_error *error);

static inline int64_t fl_files_count(const fl_files *files) {
    return (int64_t)fl_strings_view(&files->paths).count;
}

fl_object fl_files_object(const fl_files *files, int64_t index);
const char *fl_files_relative(const fl_files *files, int64_t index);
/* Puts the file's path before the message of a failure, and returns `status`. */
FL_CHECKED fl_status fl_files_blame(const fl_files *files, int64_t index, fl_status status,
                                    fl_error *error);
bool fl_files_are_remote(const fl_files *files);
/* A hash of the relative paths and the sizes. */
uint64_t fl_files_identity(const fl_files *files);
/* For an index of this version of a file. `purpose` names its kind and format. */
fl_cache_key fl_files_key(const fl_files *files, int64_t index, const char *purpose);

/* Enough to open files with, which on a network is mostly waiting. */
int64_t fl_opening_threads(bool is_remote);
