/* Finds each image's label file. An image without one is a background image, so a mistake in the
 * layout would train a model on nothing. Whatever looks like such a mistake is therefore refused,
 * or gets a warning. */
#include <stdio.h>
#include <stdlib.h>

#include "base/threads/parallel.h"
#include "io/find/walk.h"
#include "sources/files/files.h"
#include "sources/folders/cases.h"
#include "sources/yolo/internal.h"

#define EXTENSION "txt"

typedef struct label_file {
    bool exists;
    char extension[sizeof EXTENSION]; /* in the file's own letter case */
    uint32_t version;
    int64_t size;
} label_file;

typedef struct label_folder {
    const struct search *search;
    const char *path;
    bool is_missing, has_matches;
    fl_cases orphans; /* the label files that belong to no image */
} label_folder;

typedef struct search {
    const fl_listing *images;
    fl_strings paths; /* where each row's label file would be */
    /* Indexed like `paths`. Of several rows that share a path, only the first is filled in. */
    label_file *files;
    fl_strings folder_paths; /* the folders of `paths`, each once */
    label_folder *folders;   /* indexed like `folder_paths` */
} search;

/* ---- Where the label files would be */

const char *fl_yolo_find_folder(const char *path, const char *name) {
    const char *last = NULL;
    for (const char *slash = strchr(path, '/'); slash; slash = strchr(slash + 1, '/'))
        if (strcspn(slash + 1, "/") == strlen(name) && strncmp(slash + 1, name, strlen(name)) == 0)
            last = slash + 1;
    return last;
}

/* Ultralytics replaces the last folder called "images" with "labels". If there is no such folder,
 * the label files lie beside the images. The caller frees the result. */
static char *folder_of_labels(const fl_listing *images, int64_t row, const char *annotations) {
    const fl_listed_folder *folder =
        fl_listing_folder(images, fl_listing_file(images, row)->folder);
    if (annotations)
        return fl_path_join(annotations, fl_listing_text(images, folder->relative));
    char *path = strdup(fl_listing_text(images, folder->path));
    const char *replaced = path ? fl_yolo_find_folder(path, "images") : NULL;
    if (replaced)
        memcpy(path + (replaced - path), "labels", sizeof "labels" - 1);
    return path;
}

/* Writes the path of the label file that goes with the file `name`. */
static void name_label_file(const char *folder, const char *name, char path[PATH_MAX]) {
    size_t length =
        fl_path_has_trait(folder, FL_STORE_PATH_HAS_QUERY) ? strcspn(name, "?#") : strlen(name);
    const char *dot = memrchr(name, '.', length);
    snprintf(path, PATH_MAX, "%s%s%.*s." EXTENSION, folder, *fl_path_name(folder) ? "/" : "",
             (int)(dot ? (size_t)(dot - name) : length), name);
}

static bool starts_folder(const fl_listing *images, int64_t row) {
    return row == 0 ||
           fl_listing_file(images, row)->folder != fl_listing_file(images, row - 1)->folder;
}

static fl_status name_label_files(search *self, fl_listing *labels, const char *annotations,
                                  fl_error *error) {
    const fl_listing *images = self->images;
    for (int64_t row = 0; row < fl_listing_rows(images); row++) {
        if (starts_folder(images, row)) {
            char *folder = folder_of_labels(images, row, annotations);
            if (!folder)
                return FL_OUT_OF_MEMORY(error);
            fl_listing_add_folder(labels, folder);
            free(folder);
            FL_TRY(fl_listing_check(labels, error));
        }
        const char *folder = fl_listing_folder_path(labels, fl_listing_file(images, row)->folder);
        if (fl_strings_find(&self->folder_paths, folder) < 0)
            FL_TRY(fl_strings_add(&self->folder_paths, folder, error));
        char path[PATH_MAX];
        name_label_file(folder, fl_listing_text(images, fl_listing_file(images, row)->name), path);
        FL_TRY(fl_strings_add(&self->paths, path, error));
    }
    return FL_OK;
}

/* ---- Which of them exist */

static void note_file(label_file *file, const char *name, const fl_entry *entry) {
    *file = (label_file){.exists = true, .version = entry->version, .size = entry->size};
    snprintf(file->extension, sizeof file->extension, "%s", strrchr(name, '.') + 1);
}

static bool is_label_file(void *context, const char *name) {
    return fl_has_extension(name, (fl_names){(const char *[]){EXTENSION}, 1}) &&
           !fl_is_system_file(name);
}

static fl_status match_entry(void *context, const fl_entry *entry, fl_error *error) {
    label_folder *folder = context;
    if (entry->is_folder || !is_label_file(context, entry->name))
        return FL_OK;
    char path[PATH_MAX];
    name_label_file(folder->path, entry->name, path);
    int64_t row = fl_strings_find(&folder->search->paths, path);
    if (row >= 0)
        note_file(&folder->search->files[row], entry->name, entry);
    else if (strcmp(entry->name, "classes.txt") != 0)
        fl_cases_add(&folder->orphans, folder->path, entry->name);
    return FL_OK;
}

static bool can_list(const search *self, const char *path) {
    return fl_storage_listable_part(self->images->storage, path) != NULL;
}

static fl_status unless_missing(fl_status status, const char *path, fl_error *error) {
    if (status == FL_OK || status == FL_ERROR_NOT_FOUND)
        return FL_OK;
    fl_error_prefix(error, "%s", path);
    return status;
}

static fl_status list_folder(void *context, int64_t index, fl_error *error) {
    const search *self = context;
    label_folder *folder = &self->folders[index];
    if (!can_list(self, folder->path))
        return FL_OK;
    fl_lister lister = {.context = folder, .wants_file = is_label_file, .add = match_entry};
    fl_status status = fl_storage_list(self->images->storage, folder->path, &lister, error);
    folder->is_missing = status == FL_ERROR_NOT_FOUND;
    return unless_missing(status, folder->path, error);
}

/* A web server has no folders to list, so it is asked for each file. */
static fl_status look_up_file(void *context, int64_t row, fl_error *error) {
    const search *self = context;
    const char *path = fl_strings_view(&self->paths).items[row];
    if (can_list(self, path))
        return FL_OK;
    fl_entry entry;
    fl_status status = fl_storage_stat(self->images->storage, path, &entry, error);
    if (status == FL_OK)
        note_file(&self->files[row], "." EXTENSION, &entry);
    return unless_missing(status, path, error);
}

static fl_status look_for_files(search *self, fl_error *error) {
    fl_names folders = fl_strings_view(&self->folder_paths);
    self->files = calloc(fl_strings_view(&self->paths).count + 1, sizeof *self->files);
    self->folders = calloc(folders.count + 1, sizeof *self->folders);
    if (!self->files || !self->folders)
        return FL_OUT_OF_MEMORY(error);
    bool can_list_all = true;
    for (size_t i = 0; i < folders.count; i++) {
        self->folders[i] = (label_folder){.search = self, .path = folders.items[i]};
        can_list_all &= can_list(self, folders.items[i]);
    }
    fl_parallel work = {.doing = "Listing labels",
                        .count = (int64_t)folders.count,
                        .threads = fl_opening_threads(true),
                        .run = list_folder,
                        .context = self};
    FL_TRY(fl_parallel_run(&work, error));
    work.count = fl_listing_rows(self->images);
    work.run = look_up_file;
    return can_list_all ? FL_OK : fl_parallel_run(&work, error);
}

/* ---- The result */

static label_folder *folder_at(const search *self, const fl_listing *labels, int64_t folder) {
    return &self->folders[fl_strings_find(&self->folder_paths,
                                          fl_listing_folder_path(labels, folder))];
}

static fl_status add_files(const search *self, fl_listing *labels, fl_error *error) {
    for (int64_t row = 0; row < fl_listing_rows(self->images); row++) {
        const char *path = fl_strings_view(&self->paths).items[row];
        const label_file *file = &self->files[fl_strings_find(&self->paths, path)];
        int64_t folder = fl_listing_file(self->images, row)->folder;
        char name[PATH_MAX];
        int length = snprintf(name, sizeof name, "%s", fl_path_name(path));
        if (file->exists) {
            folder_at(self, labels, folder)->has_matches = true;
            memcpy(name + length - strlen(EXTENSION), file->extension, sizeof file->extension);
        }
        fl_listing_add_file(labels, folder, name, file->size, file->version);
    }
    return fl_listing_check(labels, error);
}

static fl_status refuse_unlabelled(const search *self, const label_folder *folder, int64_t row,
                                   fl_error *error) {
    const char *images =
        fl_listing_folder_path(self->images, fl_listing_file(self->images, row)->folder);
    if (folder->is_missing)
        fl_error_set(error, FL_ERROR_NOT_FOUND, "%s: its folder of labels, %s, does not exist",
                     images, folder->path);
    else
        fl_error_set(error, FL_ERROR_NOT_FOUND,
                     "%s: none of its images has a label file; the first one's would be %s", images,
                     fl_strings_view(&self->paths).items[row]);
    fl_error_append(error, ". Name the right folder with annotations=. If the images really have "
                           "no objects, give one of them an empty label file");
    return FL_ERROR_NOT_FOUND;
}

/* A folder that the user named must have some labels. A sub-folder may hold only backgrounds. */
static fl_status check_matches(const search *self, const fl_listing *labels, fl_error *error) {
    const fl_listing *images = self->images;
    fl_cases unlabelled = {0}, orphans = {0};
    for (int64_t row = 0; row < fl_listing_rows(images); row++) {
        if (!starts_folder(images, row))
            continue;
        int64_t index = fl_listing_file(images, row)->folder;
        label_folder *folder = folder_at(self, labels, index);
        bool is_whole = fl_listing_has_whole_folder(images, index);
        bool is_named =
            is_whole && !*fl_listing_text(images, fl_listing_folder(images, index)->relative);
        if (!folder->has_matches && is_named)
            return refuse_unlabelled(self, folder, row, error);
        if (!folder->has_matches)
            fl_cases_add(&unlabelled, "", fl_listing_folder_path(images, index));
        if (is_whole)
            fl_cases_move(&orphans, &folder->orphans);
    }
    if (unlabelled.count == fl_listing_folder_count(images))
        return refuse_unlabelled(self, folder_at(self, labels, 0), 0, error);
    fl_cases_warn(&unlabelled, "some folders of images have no label files",
                  "their images count as backgrounds");
    fl_cases_warn(&orphans, "label files were left out", "no image has the same name");
    return FL_OK;
}

static fl_status find_labels(search *self, fl_listing *labels, const char *annotations,
                             fl_error *error) {
    FL_TRY(name_label_files(self, labels, annotations, error));
    FL_TRY(look_for_files(self, error));
    FL_TRY(add_files(self, labels, error));
    return check_matches(self, labels, error);
}

fl_status fl_yolo_find_labels(fl_listing *labels, const fl_listing *images, const char *annotations,
                              fl_error *error) {
    search self = {.images = images};
    labels->storage = fl_storage_retain(images->storage);
    fl_status status = find_labels(&self, labels, annotations, error);
    fl_strings_free(&self.paths);
    fl_strings_free(&self.folder_paths);
    free(self.files);
    free(self.folders);
    return status;
}
