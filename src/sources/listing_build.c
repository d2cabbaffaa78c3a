/* Turns folders, files and patterns into a listing. Whatever looks like data and is left out is
 * warned about: a missing row must not be silent. */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "io/glob.h"
#include "sources/listing.h"

/* Until the classes are known, a folder's label says how it came to be listed. */
enum { FLAT_FOLDER = -1, CLASS_FOLDER = -2, PARENT_OF_FILE = -3 };

typedef struct omission {
    int64_t count;
    char example[512];
} omission;

typedef struct builder {
    fl_listing *listing;
    const fl_file_kind *kind;
    fl_walk_options walk;
    fl_strings class_folders; /* the empty ones too */
    omission lookalikes, loose_files;
} builder;

static void omit(omission *omission, const char *folder, const char *name) {
    if (omission->count++ > 0)
        return;
    char *path = fl_path_join(folder, name);
    strncat(omission->example, path ? path : name, sizeof omission->example - 1);
    free(path);
}

static int64_t folder_count(const fl_listing *listing) {
    return (int64_t)FL_VECTOR_COUNT(&listing->folders, fl_listed_folder);
}

/* The last `relative` bytes of the path are the part that travels with the data. */
static void add_folder(fl_listing *listing, const char *path, size_t relative, int64_t label) {
    size_t start = listing->text.size, length = strlen(path);
    fl_listed_folder folder = {(int64_t)start, (int64_t)(start + length - relative), label};
    fl_vector_add(&listing->text, path, length + 1);
    fl_vector_add(&listing->folders, &folder, sizeof folder);
}

static void add_to_last_folder(fl_listing *listing, const char *name, int64_t size) {
    fl_listed_file file = {folder_count(listing) - 1, (int64_t)listing->text.size, size};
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
            omit(&builder->lookalikes, path, name);
        } else if (is_root && has_classes) {
            omit(&builder->loose_files, path, name);
        } else {
            if (!added)
                add_folder(builder->listing, path, strlen(folder->path),
                           has_classes ? CLASS_FOLDER : FLAT_FOLDER);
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
    int64_t count = folder_count(listing);
    const fl_listed_folder *last = count > 0 ? fl_listing_folder(listing, count - 1) : NULL;
    if (!last || last->label != PARENT_OF_FILE ||
        strcmp(fl_listing_text(listing, last->path), parent) != 0)
        add_folder(listing, parent, strlen(fl_path_name(parent)), PARENT_OF_FILE);
    free(parent);
    add_to_last_folder(listing, name, size);
    return check_memory(listing, error);
}

static fl_status add_existing(builder *builder, const char *path, fl_error *error) {
    const fl_store *store = builder->listing->store;
    fl_entry entry;
    fl_status status = store->stat(store, path, &entry, error);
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
        status = add_existing(builder, paths.items[i], error);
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
                           : add_existing(builder, path, error);
    free(path);
    return status;
}

/* Files named one by one are labelled by their parents, unless that could tell nothing apart. */
static fl_status settle_single_files(builder *builder, bool classes_given, fl_error *error) {
    fl_listing *listing = builder->listing;
    bool labelled = classes_given;
    for (int64_t i = 0; i < folder_count(listing); i++) {
        const fl_listed_folder *folder = fl_listing_folder(listing, i);
        labelled |= folder->label == CLASS_FOLDER || strcmp(fl_listing_text(listing, folder->path),
                                                            fl_listing_text(listing, 0)) != 0;
    }
    for (int64_t i = 0; i < folder_count(listing); i++)
        if (fl_listing_folder(listing, i)->label == FLAT_FOLDER)
            labelled = false;
    for (int64_t i = 0; i < folder_count(listing); i++) {
        fl_listed_folder *folder = fl_listing_folder(listing, i);
        if (folder->label != PARENT_OF_FILE)
            continue;
        const char *parent = fl_listing_text(listing, folder->relative);
        folder->label = labelled ? CLASS_FOLDER : FLAT_FOLDER;
        if (labelled)
            FL_TRY(fl_strings_add(&builder->class_folders, parent, error));
        else
            folder->relative += (int64_t)strlen(parent);
    }
    return FL_OK;
}

/* Finds a class's label without a search through thousands of names for each folder. */
typedef struct class_index {
    fl_strings sorted;
    int64_t *labels; /* by place in `sorted` */
    bool *used;      /* by label */
} class_index;

static fl_status index_classes(class_index *index, fl_names classes, fl_error *error) {
    FL_TRY(fl_strings_add_all(&index->sorted, classes, error));
    fl_strings_sort_unique(&index->sorted);
    index->labels = calloc(classes.count + 1, sizeof *index->labels);
    index->used = calloc(classes.count + 1, sizeof *index->used);
    if (!index->labels || !index->used)
        return FL_OUT_OF_MEMORY(error);
    for (size_t label = classes.count; label-- > 0;) {
        int64_t place = fl_names_search(fl_strings_view(&index->sorted), classes.items[label]);
        if (index->labels[place] > 0)
            return FL_FAIL(error, FL_ERROR_ARGUMENT, "\"%s\" is in classes twice",
                           classes.items[label]);
        index->labels[place] = (int64_t)label;
    }
    return FL_OK;
}

static fl_status label_folder(fl_listing *listing, fl_listed_folder *folder,
                              const class_index *index, fl_error *error) {
    const char *path = fl_listing_text(listing, folder->path);
    if (folder->label == FLAT_FOLDER)
        return FL_FAIL(error, FL_ERROR_ARGUMENT,
                       "%s has no class folders, but other paths have; read it separately", path);
    const char *relative = fl_listing_text(listing, folder->relative);
    char name[NAME_MAX * 4];
    snprintf(name, sizeof name, "%.*s", (int)strcspn(relative, "/"), relative);
    int64_t place = fl_names_search(fl_strings_view(&index->sorted), name);
    if (place < 0)
        return FL_FAIL(error, FL_ERROR_ARGUMENT, "%s: \"%s\" is not among the classes given", path,
                       name);
    folder->label = index->labels[place];
    index->used[folder->label] = true;
    return FL_OK;
}

static void warn(const builder *builder, const omission *omission, const char *what,
                 const char *why) {
    const fl_monitor *monitor = builder->walk.monitor;
    if (omission->count == 0 || !monitor->warn)
        return;
    fl_vector message = {0};
    fl_vector_print(&message, "%s (%lld in all, such as ", what, (long long)omission->count);
    fl_vector_add_printable(&message, omission->example);
    fl_vector_print(&message, "): %s", why);
    monitor->warn(monitor->context, message.failed ? what : message.data);
    fl_vector_free(&message);
}

static fl_status label_folders(builder *builder, fl_names given, fl_error *error) {
    fl_listing *listing = builder->listing;
    FL_TRY(settle_single_files(builder, given.count > 0, error));
    fl_strings_sort_unique(&builder->class_folders);
    fl_names found = fl_strings_view(&builder->class_folders);
    if (found.count == 0)
        return FL_OK;
    fl_names classes = given.count > 0 ? given : found;
    FL_TRY(fl_strings_add_all(&listing->classes, classes, error));

    class_index index = {0};
    fl_status status = index_classes(&index, classes, error);
    for (int64_t i = 0; i < folder_count(listing) && status == FL_OK; i++)
        status = label_folder(listing, fl_listing_folder(listing, i), &index, error);
    omission empty = {0};
    for (size_t label = 0; label < classes.count && status == FL_OK && given.count == 0; label++)
        if (!index.used[label])
            omit(&empty, "", classes.items[label]);
    warn(builder, &empty, "some class folders are empty",
         "each still takes a label; pass classes= to leave them out");
    fl_strings_free(&index.sorted);
    free(index.labels);
    free(index.used);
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
    FL_TRY(label_folders(builder, classes, error));
    warn(builder, &builder->lookalikes, "files with unusual extensions were left out",
         "name them with a pattern to read them");
    warn(builder, &builder->loose_files, "files beside the class folders were left out",
         "they have no class");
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
