/* Turns folders, files and patterns into a listing. Whatever looks like data and is left out is
 * warned about: a missing row must not be silent. */
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "io/glob.h"
#include "sources/listing_builder.h"

typedef struct builder {
    fl_listing *listing;
    const fl_file_kind *kind;
    fl_walk_options walk;
    fl_strings class_folders; /* the empty ones too */
    fl_cases lookalikes, loose_files;
} builder;

void fl_cases_add(fl_cases *cases, const char *folder, const char *name) {
    if (cases->count++ > 0)
        return;
    char *path = fl_path_join(folder, name);
    strncat(cases->example, path ? path : name, sizeof cases->example - 1);
    free(path);
}

void fl_cases_warn(const fl_cases *cases, const fl_monitor *monitor, const char *what,
                   const char *why) {
    if (cases->count == 0 || !monitor->warn)
        return;
    fl_vector message = {0};
    fl_vector_print(&message, "%s (%lld in all, such as ", what, (long long)cases->count);
    fl_vector_add_printable(&message, cases->example);
    fl_vector_print(&message, "): %s", why);
    monitor->warn(monitor->context, message.failed ? what : message.data);
    fl_vector_free(&message);
}

/* The last `relative` bytes of the path are the part that travels with the data. */
static void add_folder(fl_listing *listing, const char *path, size_t relative, int64_t label) {
    size_t start = listing->text.size, length = strlen(path);
    fl_listed_folder folder = {(int64_t)start, (int64_t)(start + length - relative), label};
    fl_vector_add(&listing->text, path, length + 1);
    fl_vector_add(&listing->folders, &folder, sizeof folder);
}

static void add_to_last_folder(fl_listing *listing, const char *name, int64_t size) {
    fl_listed_file file = {fl_listing_folder_count(listing) - 1, (int64_t)listing->text.size, size};
    fl_vector_add(&listing->text, name, strlen(name) + 1);
    fl_vector_add(&listing->files, &file, sizeof file);
}

static fl_status check_memory(const fl_listing *listing, fl_error *error) {
    bool failed = listing->text.failed || listing->folders.failed || listing->files.failed;
    return failed ? FL_OUT_OF_MEMORY(error) : FL_OK;
}

static size_t file_count(const fl_walked_folder *folder) {
    return FL_VECTOR_COUNT(&folder->files, fl_walked_file);
}

static fl_status add_walked_folder(builder *builder, const char *root,
                                   const fl_walked_folder *folder, bool has_classes,
                                   fl_error *error) {
    bool is_root = folder->path[0] == '\0';
    if (has_classes && !is_root && !strchr(folder->path, '/'))
        FL_TRY(fl_strings_add(&builder->class_folders, folder->path, error));
    char *path = fl_path_join(root, folder->path);
    if (!path)
        return FL_OUT_OF_MEMORY(error);
    bool added = false;
    for (size_t i = 0; i < file_count(folder); i++) {
        const char *name = fl_walked_name(folder, i);
        if (!builder->kind->is_listed(name)) {
            fl_cases_add(&builder->lookalikes, path, name);
        } else if (is_root && has_classes) {
            fl_cases_add(&builder->loose_files, path, name);
        } else {
            if (!added)
                add_folder(builder->listing, path, strlen(folder->path),
                           has_classes ? FL_CLASS_FOLDER : FL_FLAT_FOLDER);
            added = true;
            add_to_last_folder(builder->listing, name,
                               ((const fl_walked_file *)folder->files.data)[i].size);
        }
    }
    free(path);
    return check_memory(builder->listing, error);
}

static bool holds_any(const fl_walked_folder *folder, const fl_file_kind *kind) {
    for (size_t i = 0; i < file_count(folder); i++)
        if (kind->is_listed(fl_walked_name(folder, i)))
            return true;
    return false;
}

static fl_status add_tree(builder *builder, const char *root, fl_error *error) {
    fl_vector walked = {0};
    fl_status status = fl_walk(builder->listing->store, root, &builder->walk, &walked, error);
    const fl_walked_folder *folders = walked.data;
    size_t count = status == FL_OK ? FL_VECTOR_COUNT(&walked, fl_walked_folder) : 0;
    bool has_classes = false;
    for (size_t i = 1; i < count; i++)
        has_classes |= holds_any(&folders[i], builder->kind);
    for (size_t i = 0; i < count && status == FL_OK; i++)
        status = add_walked_folder(builder, root, &folders[i], has_classes, error);
    fl_walked_free(&walked);
    return status;
}

static fl_status add_single_file(fl_listing *listing, const char *path, int64_t size,
                                 fl_error *error) {
    const char *name = fl_path_name(path);
    char *parent = strndup(path, name - path > 1 ? (size_t)(name - path - 1) : 1);
    if (!parent)
        return FL_OUT_OF_MEMORY(error);
    int64_t count = fl_listing_folder_count(listing);
    const fl_listed_folder *last = count > 0 ? fl_listing_folder(listing, count - 1) : NULL;
    if (!last || last->label != FL_PARENT_OF_FILE ||
        strcmp(fl_listing_text(listing, last->path), parent) != 0)
        add_folder(listing, parent, strlen(fl_path_name(parent)), FL_PARENT_OF_FILE);
    free(parent);
    add_to_last_folder(listing, name, size);
    return check_memory(listing, error);
}

static fl_status add_existing(builder *builder, const char *path, bool matched, fl_error *error) {
    const fl_store *store = builder->listing->store;
    fl_entry entry;
    fl_status status = store->stat(store, path, &entry, error);
    if (status == FL_ERROR_NOT_FOUND && matched) /* a broken link is a bad row, as in a folder */
        return add_single_file(builder->listing, path, 0, error);
    if (status != FL_OK) {
        fl_error_prefix(error, "%s", path);
        return status;
    }
    return entry.is_folder ? add_tree(builder, path, error)
                           : add_single_file(builder->listing, path, entry.size, error);
}

static fl_status add_matches(builder *builder, const char *pattern, const char *start,
                             fl_error *error) {
    fl_strings matches = {0};
    fl_status status =
        fl_glob(builder->listing->store, pattern, start, &builder->walk, &matches, error);
    fl_names paths = fl_strings_view(&matches);
    if (status == FL_OK && paths.count == 0)
        status = FL_FAIL(error, FL_ERROR_NOT_FOUND, "%s: the pattern matches no %s or folders",
                         pattern, builder->kind->plural);
    for (size_t i = 0; i < paths.count && status == FL_OK; i++)
        status = add_existing(builder, paths.items[i], true, error);
    fl_strings_free(&matches);
    return status;
}

static fl_status add_path(builder *builder, const char *typed, fl_error *error) {
    char *path;
    FL_TRY(fl_store_resolve(typed, &builder->listing->store, &path, error));
    const fl_store *store = builder->listing->store;
    const char *wildcards = fl_glob_start(path, strlen(typed));
    fl_entry entry;
    /* A folder may really be called "photos [2024]". */
    fl_status status = wildcards && store->stat(store, path, &entry, NULL) != FL_OK
                           ? add_matches(builder, path, wildcards, error)
                           : add_existing(builder, path, false, error);
    free(path);
    return status;
}

static fl_status build(builder *builder, fl_names paths, fl_names classes, fl_error *error) {
    if (paths.count == 0)
        return FL_FAIL(error, FL_ERROR_ARGUMENT, "no path was given");
    for (size_t i = 0; i < paths.count; i++) {
        int64_t rows = fl_listing_rows(builder->listing), lookalikes = builder->lookalikes.count;
        FL_TRY(add_path(builder, paths.items[i], error));
        if (fl_listing_rows(builder->listing) > rows)
            continue;
        fl_error_set(error, FL_ERROR_NOT_FOUND, "%s: there are no %s in it", paths.items[i],
                     builder->kind->plural);
        if (builder->lookalikes.count > lookalikes)
            fl_error_append(error, " with a usual extension; name files such as %s with a pattern",
                            builder->lookalikes.example);
        return FL_ERROR_NOT_FOUND;
    }
    FL_TRY(fl_listing_label(builder->listing, &builder->class_folders, classes,
                            builder->walk.monitor, error));
    fl_cases_warn(&builder->lookalikes, builder->walk.monitor,
                  "files with unusual extensions were left out",
                  "name them with a pattern to read them");
    fl_cases_warn(&builder->loose_files, builder->walk.monitor,
                  "files beside the class folders were left out", "they have no class");
    return FL_OK;
}

fl_status fl_listing_build(fl_listing *listing, fl_names paths, const fl_file_kind *kind,
                           fl_names classes, const fl_monitor *monitor, fl_error *error) {
    builder builder = {
        .listing = listing, .kind = kind, .walk = {kind->is_related, INT_MAX, monitor}};
    fl_status status = build(&builder, paths, classes, error);
    fl_strings_free(&builder.class_folders);
    fl_vector_trim(&listing->text);
    fl_vector_trim(&listing->folders);
    fl_vector_trim(&listing->files);
    return status;
}
