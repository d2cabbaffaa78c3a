#include "io/glob.h"

#include <fnmatch.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

const char *fl_glob_start(const char *path, size_t typed) {
    size_t length = strlen(path);
    const char *wildcard = strpbrk(path + (typed < length ? length - typed : 0), "*?[");
    while (wildcard && wildcard[-1] != '/')
        wildcard--;
    return wildcard;
}

static const char *next_segment(const char *path) {
    const char *slash = strchr(path, '/');
    return slash ? slash + 1 : NULL;
}

static bool is_any_depth(const char *segment) {
    return strncmp(segment, "**", 2) == 0 && (segment[2] == '/' || segment[2] == '\0');
}

static bool segment_matches(const char *pattern, const char *path) {
    char pattern_segment[NAME_MAX * 4] = "", name[NAME_MAX * 4] = "";
    size_t pattern_length = strcspn(pattern, "/"), name_length = strcspn(path, "/");
    if (pattern_length >= sizeof pattern_segment || name_length >= sizeof name)
        return false;
    memcpy(pattern_segment, pattern, pattern_length);
    memcpy(name, path, name_length);
    return fnmatch(pattern_segment, name, FNM_PERIOD) == 0;
}

/* NULL stands for the end of either. */
static bool path_matches(const char *pattern, const char *path) {
    for (; pattern && path; pattern = next_segment(pattern), path = next_segment(path)) {
        if (is_any_depth(pattern)) {
            const char *rest = next_segment(pattern);
            while (rest && path && !path_matches(rest, path))
                path = next_segment(path);
            return path != NULL;
        }
        if (!segment_matches(pattern, path))
            return false;
    }
    return !pattern && !path;
}

static fl_status add_if_match(const char *root, const char *pattern, const char *folder,
                              const char *name, fl_strings *matches, fl_error *error) {
    char *relative = fl_path_join(folder, name);
    if (!relative)
        return FL_OUT_OF_MEMORY(error);
    fl_status status = FL_OK;
    if (*relative != '\0' && path_matches(pattern, relative)) {
        char *path = fl_path_join(root, relative);
        status = path ? fl_strings_add(matches, path, error) : FL_OUT_OF_MEMORY(error);
        free(path);
    }
    free(relative);
    return status;
}

static fl_status add_matches(const char *root, const char *pattern, const fl_vector *folders,
                             bool files_only, fl_strings *matches, fl_error *error) {
    for (size_t i = 0; i < FL_VECTOR_COUNT(folders, fl_walked_folder); i++) {
        const fl_walked_folder *folder = (const fl_walked_folder *)folders->data + i;
        if (!files_only)
            FL_TRY(add_if_match(root, pattern, folder->path, "", matches, error));
        for (size_t file = 0; file < FL_VECTOR_COUNT(&folder->files, fl_walked_file); file++)
            FL_TRY(add_if_match(root, pattern, folder->path, fl_walked_name(folder, file), matches,
                                error));
    }
    return FL_OK;
}

fl_status fl_glob(const fl_store *store, const char *pattern, const char *start,
                  const fl_walk_options *options, fl_strings *matches, fl_error *error) {
    char *root = strndup(pattern, (size_t)(start - pattern));
    if (!root)
        return FL_OUT_OF_MEMORY(error);
    fl_walk_options limited = *options;
    limited.max_depth = 0;
    bool any_depth = false;
    for (const char *segment = start; segment; segment = next_segment(segment)) {
        limited.max_depth++;
        any_depth |= is_any_depth(segment);
    }
    if (any_depth)
        limited.max_depth = INT_MAX;

    fl_vector folders = {0};
    fl_status status = fl_walk(store, root, &limited, &folders, error);
    if (status == FL_OK)
        status = add_matches(root, start, &folders, any_depth, matches, error);
    fl_walked_free(&folders);
    free(root);
    return status;
}
