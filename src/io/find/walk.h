/* Lists a tree of folders. Many are listed at once, because on a network each costs round trips.
 *
 * Symbolic links are followed, unless a link leads to one of its own ancestors. Hidden folders are
 * skipped, and so are the folders that macOS and NAS devices leave behind. */
#pragma once

#include "io/path.h"
#include "io/storage.h"

typedef struct fl_walked_file {
    size_t name; /* An offset into the folder's `names`. */
    int64_t size;
    uint32_t version;
} fl_walked_file;

typedef struct fl_walked_folder {
    char *path;      /* Relative to the root. The root's own path is "". */
    fl_vector names; /* The files' names, each ending in a zero byte. */
    fl_vector files; /* Of fl_walked_file, sorted by name. */
} fl_walked_folder;

typedef struct fl_walk_options {
    bool (*wants_file)(const char *name);
    int max_depth;       /* 0 lists only the root. */
    const char *pattern; /* May be NULL. A folder that can hold no match is skipped. */
} fl_walk_options;

/* Adds an fl_walked_folder to `folders` for each folder. The root comes first. Its sub-folders
 * follow in order of name, and each is followed by its descendants in order of path. The caller
 * passes `folders` to fl_walked_free, on failure too. */
FL_CHECKED fl_status fl_walk(fl_storage *storage, const char *root, const fl_walk_options *options,
                             fl_vector *folders, fl_error *error);
void fl_walked_free(fl_vector *folders);

static inline const char *fl_walked_name(const fl_walked_folder *folder, size_t file) {
    return (const char *)folder->names.data + ((fl_walked_file *)folder->files.data)[file].name;
}

/* Whether an operating system left this file beside the user's files, as with .DS_Store. */
bool fl_is_system_file(const char *name);
