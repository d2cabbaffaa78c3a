/* Turns folders, files and patterns into a listing. A row must never go missing in silence, so
 * there is a warning whenever a file that looks like data is left out. */
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "io/find/glob.h"
#include "sources/folders/internal.h"

typedef struct builder {
    fl_listing *listing;
    const fl_file_kind *kind;
    fl_walk_options walk;
    fl_strings class_folders; /* includes the empty folders */
    fl_cases lookalikes;      /* files that were left out for having an unusual extension */
    fl_cases undecodable;     /* files that were left out, and whose format has no decoder */
    fl_cases loose_files;     /* files that were left out for sitting beside the class folders */
    int64_t rows_before, lookalikes_before; /* the counts before the current path */
} builder;

/* The last `relative` bytes of `path` are the folder's relative path. */
static void add_folder(fl_listing *listing, const char *path, size_t relative, int64_t label) {
    size_t start = listing->text.size, length = strlen(path);
    fl_listed_folder folder = {
        .path = (int64_t)start, .relative = (int64_t)(start + length - relative), .label = label};
    fl_vector_add(&listing->text, path, length + 1);
    fl_vector_add(&listing->folders, &folder, sizeof folder);
}

void fl_listing_add_folder(fl_listing *listing, const char *path) {
    add_folder(listing, path, 0, FL_FLAT_FOLDER);
}

void fl_listing_add_file(fl_listing *listing, int64_t folder, const char *name, int64_t size,
                         uint32_t version) {
    if (listing->text.failed || listing->folders.failed)
        return;
    bool has_versions =
        fl_path_has_trait(fl_listing_folder_path(listing, folder), FL_STORE_HAS_VERSIONS);
    fl_listed_file file = {.folder = (int32_t)folder,
                           .version = has_versions ? version : 0,
                           .name = (int64_t)listing->text.size,
                           .size = size};
    fl_vector_add(&listing->text, name, strlen(name) + 1);
    fl_vector_add(&listing->files, &file, sizeof file);
}

static void add_to_last_folder(fl_listing *listing, const char *name, int64_t size,
                               uint32_t version) {
    fl_listing_add_file(listing, fl_listing_folder_count(listing) - 1, name, size, version);
}

bool fl_listing_has_whole_folder(const fl_listing *listing, int64_t folder) {
    return fl_listing_folder(listing, folder)->label == FL_FLAT_FOLDER;
}

fl_status fl_listing_check(const fl_listing *listing, fl_error *error) {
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
        if (builder->kind->is_undecodable && builder->kind->is_undecodable(name)) {
            fl_cases_add(&builder->undecodable, path, name);
        } else if (!builder->kind->is_listed(name)) {
            fl_cases_add(&builder->lookalikes, path, name);
        } else if (is_root && has_classes) {
            fl_cases_add(&builder->loose_files, path, name);
        } else {
            if (!added)
                add_folder(builder->listing, path, strlen(folder->path),
                           has_classes ? FL_CLASS_FOLDER : FL_FLAT_FOLDER);
            added = true;
            const fl_walked_file *file = (const fl_walked_file *)folder->files.data + i;
            add_to_last_folder(builder->listing, name, file->size, file->version);
        }
    }
    free(path);
    return fl_listing_check(builder->listing, error);
}

static bool holds_any(const fl_walked_folder *folder, const fl_file_kind *kind) {
    for (size_t i = 0; i < file_count(folder); i++)
        if (kind->is_listed(fl_walked_name(folder, i)))
            return true;
    return false;
}

static fl_status add_tree(builder *builder, const char *root, fl_error *error) {
    fl_vector walked = {0};
    fl_status status = fl_walk(builder->listing->storage, root, &builder->walk, &walked, error);
    const fl_walked_folder *folders = walked.data;
    size_t count = status == FL_OK ? FL_VECTOR_COUNT(&walked, fl_walked_folder) : 0;
    bool has_classes = false;
    for (size_t i = 1; i < count && !builder->kind->has_no_classes; i++)
        has_classes |= holds_any(&folders[i], builder->kind);
    if (has_classes && builder->kind->keeps_loose_files)
        has_classes = !holds_any(&folders[0], builder->kind);
    for (size_t i = 0; i < count && status == FL_OK; i++)
        status = add_walked_folder(builder, root, &folders[i], has_classes, error);
    fl_walked_free(&walked);
    return status;
}

/* Returns the length of the relative path of a single file's folder. That is the folder's name,
 * which may become a class. Without classes it is the part of the folder that a pattern matched. */
static size_t relative_length(const builder *builder, const char *parent, const fl_entry *entry) {
    if (!builder->kind->has_no_classes)
        return strlen(fl_path_name(parent));
    const char *slash = entry->name ? strrchr(entry->name, '/') : NULL;
    return slash ? (size_t)(slash - entry->name) : 0;
}

static fl_status add_single_file(builder *builder, const char *path, const fl_entry *entry,
                                 fl_error *error) {
    fl_listing *listing = builder->listing;
    const char *name = (const char *)memrchr(path, '/', fl_path_length(path)) + 1;
    /* A root keeps its final slash, whether it is "/" or "memory://". */
    bool is_in_root = name - path == 1 || name[-2] == '/';
    char *parent = strndup(path, (size_t)(name - path) - !is_in_root);
    if (!parent)
        return FL_OUT_OF_MEMORY(error);
    int64_t count = fl_listing_folder_count(listing);
    const fl_listed_folder *last = count > 0 ? fl_listing_folder(listing, count - 1) : NULL;
    if (!last || last->label != FL_PARENT_OF_FILE ||
        strcmp(fl_listing_text(listing, last->path), parent) != 0)
        add_folder(listing, parent, relative_length(builder, parent, entry), FL_PARENT_OF_FILE);
    free(parent);
    add_to_last_folder(listing, name, entry->size, entry->version);
    return fl_listing_check(listing, error);
}

static fl_status add_found(void *context, const char *path, const fl_entry *entry,
                           fl_error *error) {
    builder *self = context;
    return entry->is_folder ? add_tree(self, path, error)
                            : add_single_file(self, path, entry, error);
}

static fl_status check_found(void *context, const char *typed, fl_error *error) {
    builder *self = context;
    bool any = fl_listing_rows(self->listing) > self->rows_before;
    bool any_alike = self->lookalikes.count > self->lookalikes_before;
    self->rows_before = fl_listing_rows(self->listing);
    self->lookalikes_before = self->lookalikes.count;
    if (any)
        return FL_OK;
    fl_error_set(error, FL_ERROR_NOT_FOUND, "%s: there are no %s in it", typed, self->kind->plural);
    if (any_alike)
        fl_error_append(error, " with a usual extension; name files such as %s with a pattern",
                        self->lookalikes.example);
    else if (self->undecodable.count > 0)
        fl_error_append(error, " that can be decoded; convert files such as %s to JPEG or PNG",
                        self->undecodable.example);
    return FL_ERROR_NOT_FOUND;
}

static fl_status build(builder *builder, fl_names paths, fl_names classes, fl_error *error) {
    const fl_file_kind *kind = builder->kind;
    fl_finder finder = {.storage = builder->listing->storage,
                        .plural = kind->plural,
                        .wants_file = kind->is_related,
                        .add = add_found,
                        .check = check_found,
                        .context = builder};
    FL_TRY(fl_find(&finder, paths, error));
    if (!kind->has_no_classes)
        FL_TRY(fl_listing_label(builder->listing, &builder->class_folders, classes, error));
    fl_cases_warn(&builder->lookalikes, "files with unusual extensions were left out",
                  "name them with a pattern to read them");
    fl_cases_warn(&builder->undecodable, "files that cannot be decoded were left out",
                  "convert them to JPEG or PNG");
    fl_cases_warn(&builder->loose_files, "files beside the class folders were left out",
                  "they have no class");
    return FL_OK;
}

fl_status fl_listing_build(fl_listing *listing, fl_names paths, const fl_file_kind *kind,
                           fl_names classes, fl_error *error) {
    builder builder = {.listing = listing,
                       .kind = kind,
                       .walk = {.wants_file = kind->is_related, .max_depth = INT_MAX}};
    fl_status status = build(&builder, paths, classes, error);
    fl_strings_free(&builder.class_folders);
    fl_vector_trim(&listing->text);
    fl_vector_trim(&listing->folders);
    fl_vector_trim(&listing->files);
    return status;
}
