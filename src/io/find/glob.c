#include "io/find/glob.h"

#include <stdlib.h>
#include <string.h>

#include "base/threads/parallel.h"
#include "io/find/braces.h"
#include "io/find/pattern.h"

enum { LOOKING_THREADS = 32 };

/* Returns the start of the first segment that has a wildcard, or NULL if no segment has one. Only
 * the last `typed` bytes are searched, because the rest is the current directory, whose name may
 * hold such characters by chance. */
static const char *find_wildcards(const fl_storage *storage, const char *path, size_t typed) {
    const char *part = fl_storage_listable_part(storage, path);
    if (!part)
        return NULL;
    size_t length = strlen(part);
    const char *wildcard = strpbrk(part + (typed < length ? length - typed : 0), "*?[");
    if (!wildcard || wildcard >= path + fl_path_length(path))
        return NULL;
    while (wildcard[-1] != '/')
        wildcard--;
    return wildcard;
}

typedef struct matching {
    const fl_finder *finder;
    const char *root, *pattern;
    int64_t matches;
} matching;

static fl_status add_if_match(matching *self, const char *folder, const char *name, fl_entry entry,
                              fl_error *error) {
    char *relative = fl_path_join(folder, name);
    if (!relative)
        return FL_OUT_OF_MEMORY(error);
    fl_status status = FL_OK;
    if (*relative != '\0' && fl_pattern_matches(self->pattern, relative)) {
        self->matches++;
        char *path = fl_path_join(self->root, relative);
        entry.name = path ? path + strlen(path) - strlen(relative) : NULL;
        status = path ? self->finder->add(self->finder->context, path, &entry, error)
                      : FL_OUT_OF_MEMORY(error);
        free(path);
    }
    free(relative);
    return status;
}

static fl_status add_matches(matching *self, const fl_vector *folders, bool files_only,
                             fl_error *error) {
    for (size_t i = 0; i < FL_VECTOR_COUNT(folders, fl_walked_folder); i++) {
        const fl_walked_folder *folder = (const fl_walked_folder *)folders->data + i;
        const fl_walked_file *files = folder->files.data;
        if (!files_only)
            FL_TRY(add_if_match(self, folder->path, "", (fl_entry){.is_folder = true}, error));
        for (size_t j = 0; j < FL_VECTOR_COUNT(&folder->files, fl_walked_file); j++)
            FL_TRY(add_if_match(self, folder->path, fl_walked_name(folder, j),
                                (fl_entry){.size = files[j].size, .version = files[j].version},
                                error));
    }
    if (self->matches == 0)
        return FL_FAIL(error, FL_ERROR_NOT_FOUND, "%s%s: the pattern matches no %s or folders",
                       self->root, self->pattern, self->finder->plural);
    return FL_OK;
}

static fl_status match(const fl_finder *finder, const char *pattern, const char *start,
                       fl_error *error) {
    char *root = strndup(pattern, (size_t)(start - pattern));
    if (!root)
        return FL_OUT_OF_MEMORY(error);
    fl_walk_options options = {
        .wants_file = finder->wants_file, .max_depth = fl_pattern_depth(start), .pattern = start};
    bool any_depth = options.max_depth == INT_MAX;
    fl_vector folders = {0};
    fl_status status = fl_walk(finder->storage, root, &options, &folders, error);
    if (status == FL_OK)
        status = add_matches(&(matching){finder, root, start}, &folders, any_depth, error);
    fl_walked_free(&folders);
    free(root);
    return status;
}

/* One path after brace expansion, and what was found at that path. */
typedef struct candidate {
    char *path;
    const char *wildcards; /* Where the pattern begins, or NULL if the path exists as it is. */
    fl_entry entry;
} candidate;

typedef struct search {
    fl_storage *storage;
    fl_names typed;
    candidate *candidates;
} search;

static fl_status resolve_and_pin(const search *self, fl_error *error) {
    fl_strings pins = {0};
    fl_status status = FL_OK;
    for (size_t i = 0; i < self->typed.count && status == FL_OK; i++) {
        char **path = &self->candidates[i].path;
        status = fl_storage_resolve(self->storage, self->typed.items[i], path, error);
        if (status == FL_OK &&
            (status = fl_storage_pin(self->storage, path, &pins, error)) != FL_OK)
            fl_error_prefix(error, "%s", *path);
    }
    fl_strings_free(&pins);
    return status;
}

static bool is_pattern_on_web(const char *path) {
    return fl_path_has_trait(path, FL_STORE_PATH_HAS_QUERY) &&
           memchr(path, '*', fl_path_length(path));
}

static fl_status look_at(void *context, int64_t index, fl_error *error) {
    const search *self = context;
    candidate *found = &self->candidates[index];
    fl_status status = fl_storage_stat(self->storage, found->path, &found->entry, error);
    /* The path is tried literally first, because a folder may be called "photos [2024]". */
    if (status == FL_ERROR_NOT_FOUND || status == FL_ERROR_PERMISSION)
        found->wildcards =
            find_wildcards(self->storage, found->path, strlen(self->typed.items[index]));
    if (status == FL_OK || found->wildcards)
        return FL_OK;
    if (status != FL_ERROR_ARGUMENT)
        fl_error_prefix(error, "%s", found->path);
    if (status == FL_ERROR_NOT_FOUND && is_pattern_on_web(found->path))
        fl_error_append(error, "; a web server cannot be listed, so name the files, or give a "
                               "range such as {00..99}");
    return status;
}

/* On a network each stat costs a round trip, so the paths are examined in parallel. */
static fl_status find_each(const fl_finder *finder, fl_names typed, fl_error *error) {
    search self = {finder->storage, typed, calloc(typed.count, sizeof(candidate))};
    if (!self.candidates)
        return FL_OUT_OF_MEMORY(error);
    fl_parallel looking = {.doing = "Listing",
                           .count = (int64_t)typed.count,
                           .threads = LOOKING_THREADS,
                           .run = look_at,
                           .context = &self};
    fl_status status = resolve_and_pin(&self, error);
    if (status == FL_OK)
        status = fl_parallel_run(&looking, error);
    for (size_t i = 0; i < typed.count; i++) {
        const candidate *found = &self.candidates[i];
        if (status == FL_OK)
            status = found->wildcards
                         ? match(finder, found->path, found->wildcards, error)
                         : finder->add(finder->context, found->path, &found->entry, error);
        if (status == FL_OK)
            status = finder->check(finder->context, typed.items[i], error);
        free(found->path);
    }
    free(self.candidates);
    return status;
}

/* A file may have braces in its name. This is not checked where a stat costs a round trip. */
static bool exists_as_typed(const fl_finder *finder, const char *typed) {
    char *path = NULL;
    fl_entry entry;
    bool exists = fl_storage_resolve(finder->storage, typed, &path, NULL) == FL_OK &&
                  !fl_path_has_trait(path, FL_STORE_HIGH_LATENCY) &&
                  fl_storage_stat(finder->storage, path, &entry, NULL) == FL_OK;
    free(path);
    return exists;
}

fl_status fl_find(const fl_finder *finder, fl_names typed, fl_error *error) {
    if (typed.count == 0)
        return FL_REFUSE(error, "no path was given");
    fl_strings expanded = {0};
    fl_status status = FL_OK;
    for (size_t i = 0; i < typed.count && status == FL_OK; i++)
        status = !strchr(typed.items[i], '{') || exists_as_typed(finder, typed.items[i])
                     ? fl_strings_add(&expanded, typed.items[i], error)
                     : fl_expand_braces(typed.items[i], &expanded, error);
    if (status == FL_OK)
        status = find_each(finder, fl_strings_view(&expanded), error);
    fl_strings_free(&expanded);
    return status;
}
