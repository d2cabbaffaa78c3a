/* Lists a tree, many folders at once, since on a network each costs round trips.
 *
 * Links are followed, except into a folder's own ancestor. Hidden folders, and those that macOS and
 * NAS boxes leave behind, are passed over. */
#pragma once

#include "io/path.h"
#include "io/storage.h"

typedef struct fl_walked_file {
    size_t name; /* an offset into the folder's names */
    int64_t size;
    uint32_t version;
} fl_walked_file;

typedef struct fl_walked_folder {
    char *path; /* from the root, whose own is "" */
    fl_vector names;
    fl_vector files; /* of fl_walked_file, sorted by name */
} fl_walked_folder;

typedef struct fl_walk_options {
    bool (*wants_file)(const char *name);
    int max_depth;       /* 0 lists the root alone */
    const char *pattern; /* optional; folders that can hold no match for it are passed over */
} fl_walk_options;

/* Adds an fl_walked_folder to `folders` for each folder. The root comes first, then its subfolders
 * by name, each with all that lies beneath it sorted by path. */
FL_CHECKED fl_status fl_walk(fl_storage *storage, const char *root, const fl_walk_options *options,
                             fl_vector *folders, fl_error *error);
void fl_walked_free(fl_vector *folders);

static inline const char *fl_walked_name(const fl_walked_folder *folder, size_t file) {
    return (const char *)folder->names.data + ((fl_walked_file *)folder->files.data)[file].name;
}

/* Files that operating systems leave beside the user's. */
bool fl_is_system_file(const char *name);
