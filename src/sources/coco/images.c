/* Finds the file of each image that the annotations name. Only files under the user's folder are
 * ever read, whatever the annotations say.
 *
 * A name is meant to be relative to that folder, but many begin with folders from the machine that
 * wrote them, or with a web address. A few of the names are therefore tried with ever more of their
 * leading folders dropped. Whatever finds a file is then done to all the names. */
#include <stdlib.h>

#include "base/numbers.h"
#include "base/threads/cancel_scope.h"
#include "base/threads/parallel.h"
#include "sources/coco/internal.h"

enum { NAMES_TRIED = 16, MOST_DROPPED = 32 };

typedef struct finder {
    fl_storage *storage;
    const char *root;
    const fl_coco_index *index;
    int dropped;        /* how many leading folders each name loses */
    fl_strings names;   /* the different paths of the images, relative to the root */
    fl_strings folders; /* the different folders of those paths, each with its final slash */
    int64_t *name_of;   /* for each image, its place in `names` */
    int64_t *image_of;  /* for each name, the first image that has it */
    fl_entry *found;    /* for each name; the size is 0 if there is no such file */
} finder;

fl_status fl_coco_find_root(fl_storage *storage, fl_names paths, char **root, fl_error *error) {
    if (paths.count != 1)
        return FL_REFUSE(error, "images must be one folder, not %zu paths", paths.count);
    FL_TRY(fl_storage_resolve(storage, paths.items[0], root, error));
    fl_strings pins = {0};
    fl_status status = fl_storage_pin(storage, root, &pins, error);
    fl_strings_free(&pins);
    fl_entry entry = {.is_folder = true};
    if (status == FL_OK && fl_storage_listable_part(storage, *root))
        status = fl_storage_stat(storage, *root, &entry, error);
    if (status == FL_OK && !entry.is_folder)
        status = FL_REFUSE(error, "it is a file, but images must be a folder");
    if (status != FL_OK)
        fl_error_prefix(error, "%s", *root);
    return status;
}

/* ---- Names */

/* Writes an image's path relative to the root, without its first `dropped` folders. Windows writes
 * backslashes. The path is empty if it is too long, or if it would leave the root. Returns the
 * number of folders that remain. */
static int relative_path(const finder *self, int64_t image, int dropped, char out[PATH_MAX]) {
    const char *name = fl_coco_text(self->index, fl_coco_image_at(self->index, image).name);
    const char *end = name + (fl_path_is_url(name) ? strcspn(name, "?") : strlen(name));
    int64_t room = (PATH_MAX - 2 - (int64_t)strlen(self->root)) / 3; /* a URL triples some bytes */
    size_t used = 0;
    int folders = 0;
    bool is_usable = end - name < room;
    for (const char *at = name, *next; is_usable && at < end; at = next + 1) {
        next = at + fl_min((int64_t)strcspn(at, "/\\"), end - at);
        fl_bytes part = {(const uint8_t *)at, (size_t)(next - at)};
        if (part.size == 0 || fl_bytes_are(part, ".") || (next < end && dropped-- > 0))
            continue;
        is_usable = !fl_bytes_are(part, "..");
        folders += next < end;
        memcpy(out + used, at, part.size);
        used += part.size;
        out[used] = '/';
        used += next < end;
    }
    out[is_usable ? used : 0] = '\0';
    return folders;
}

/* Leaves `out` as it is if there is no such file. */
static fl_status look_up(const finder *self, const char *name, fl_entry *out, fl_error *error) {
    if (!*name)
        return FL_OK;
    char *path = fl_path_under(self->root, name);
    if (!path)
        return FL_OUT_OF_MEMORY(error);
    fl_entry entry;
    fl_status status = fl_storage_stat(self->storage, path, &entry, error);
    if (status == FL_OK && !entry.is_folder)
        *out = entry;
    if (status != FL_OK)
        fl_error_prefix(error, "%s", path);
    free(path);
    return status == FL_ERROR_NOT_FOUND ? FL_OK : status;
}

/* If nothing finds a file, the names stay whole. A server may deny access to a missing file. */
static fl_status choose_dropped(finder *self, fl_error *error) {
    int64_t images = self->index->summary.images, tried = fl_min(images, NAMES_TRIED);
    bool has_folders = true;
    for (int dropped = 0; has_folders && dropped <= MOST_DROPPED; dropped++) {
        has_folders = false;
        for (int64_t i = 0; i < tried; i++) {
            char name[PATH_MAX];
            fl_entry entry = {0};
            has_folders |= relative_path(self, i * images / tried, dropped, name) > 0;
            fl_status status = look_up(self, name, &entry, error);
            FL_TRY(status == FL_ERROR_PERMISSION ? FL_OK : status);
            if (entry.size > 0) {
                self->dropped = dropped;
                return FL_OK;
            }
        }
    }
    return FL_OK;
}

static const char *name_in_file(const finder *self, int64_t image) {
    return fl_coco_text(self->index, fl_coco_image_at(self->index, image).name);
}

/* Dropping folders must not turn two different images into one. */
static fl_status check_shared_name(const finder *self, int64_t first, int64_t second,
                                   const char *name, fl_error *error) {
    if (self->dropped == 0 || !*name ||
        strcmp(name_in_file(self, first), name_in_file(self, second)) == 0)
        return FL_OK;
    return FL_FAIL(error, FL_ERROR_DATA,
                   "%s: the images \"%s\" and \"%s\" would both be its file \"%s\"; give the "
                   "folder that their names are relative to",
                   self->root, name_in_file(self, first), name_in_file(self, second), name);
}

static fl_status add_name(finder *self, int64_t image, fl_error *error) {
    char name[PATH_MAX];
    relative_path(self, image, self->dropped, name);
    int64_t known = self->name_of[image] = fl_strings_find(&self->names, name);
    if (known >= 0)
        return check_shared_name(self, self->image_of[known], image, name, error);
    self->name_of[image] = (int64_t)fl_strings_view(&self->names).count;
    self->image_of[self->name_of[image]] = image;
    FL_TRY(fl_strings_add(&self->names, name, error));
    name[fl_path_name(name) - name] = '\0';
    return fl_strings_find(&self->folders, name) >= 0 ? FL_OK
                                                      : fl_strings_add(&self->folders, name, error);
}

/* ---- Sizes. Each folder that is named is listed once. A web server is asked for each file. */

typedef struct folder_visit {
    const finder *finder;
    char path[PATH_MAX]; /* the folder's relative path, and then the latest file's name */
    size_t length;       /* of the folder's path */
} folder_visit;

static int64_t find_listed(folder_visit *self, const char *name) {
    size_t length = strlen(name);
    if (self->length + length >= PATH_MAX)
        return -1;
    memcpy(self->path + self->length, name, length + 1);
    return fl_strings_find(&self->finder->names, self->path);
}

static bool is_named(void *context, const char *name) { return find_listed(context, name) >= 0; }

static fl_status add_listed(void *context, const fl_entry *entry, fl_error *error) {
    folder_visit *self = context;
    int64_t name = entry->is_folder ? -1 : find_listed(self, entry->name);
    if (name >= 0)
        self->finder->found[name] = (fl_entry){.size = entry->size, .version = entry->version};
    return FL_OK;
}

static fl_status list_folder(void *context, int64_t index, fl_error *error) {
    const finder *self = context;
    const char *folder = fl_strings_view(&self->folders).items[index];
    folder_visit visit = {.finder = self, .length = strlen(folder)};
    memcpy(visit.path, folder, visit.length - (visit.length > 0));
    char *path = fl_path_join(self->root, visit.path);
    if (!path)
        return FL_OUT_OF_MEMORY(error);
    memcpy(visit.path, folder, visit.length);
    fl_lister lister = {.context = &visit, .wants_file = is_named, .add = add_listed};
    fl_status status = fl_storage_list(self->storage, path, &lister, error);
    if (status != FL_OK)
        fl_error_prefix(error, "%s", path);
    free(path);
    return status == FL_ERROR_NOT_FOUND ? FL_OK : status;
}

static fl_status look_up_name(void *context, int64_t index, fl_error *error) {
    const finder *self = context;
    return look_up(self, fl_strings_view(&self->names).items[index], &self->found[index], error);
}

static fl_status find_sizes(finder *self, fl_error *error) {
    bool can_list = fl_storage_listable_part(self->storage, self->root) != NULL;
    fl_parallel work = {
        .doing = "Listing",
        .count = (int64_t)fl_strings_view(can_list ? &self->folders : &self->names).count,
        .threads = fl_opening_threads(fl_path_has_trait(self->root, FL_STORE_HIGH_LATENCY)),
        .run = can_list ? list_folder : look_up_name,
        .context = self};
    return fl_parallel_run(&work, error);
}

/* ---- The listing. Its one folder is the root, without any query, and its names are paths. */

static fl_status fill_listing(const finder *self, fl_listing *listing, fl_error *error) {
    size_t length = fl_path_length(self->root);
    char *folder = strndup(self->root, length);
    if (!folder)
        return FL_OUT_OF_MEMORY(error);
    fl_listing_add_folder(listing, folder);
    free(folder);
    for (int64_t image = 0; image < self->index->summary.images; image++) {
        int64_t name = self->name_of[image];
        char *path = fl_path_under(self->root, fl_strings_view(&self->names).items[name]);
        if (!path)
            return FL_OUT_OF_MEMORY(error);
        fl_listing_add_file(listing, 0, path + length + (path[length] == '/'),
                            self->found[name].size, self->found[name].version);
        free(path);
    }
    return fl_listing_check(listing, error);
}

static fl_status report_missing(const finder *self, fl_error *error) {
    long long missing = 0, images = self->index->summary.images;
    const char *example = NULL;
    for (int64_t image = 0; image < images; image++)
        if (self->found[self->name_of[image]].size == 0 && missing++ == 0)
            example = name_in_file(self, image);
    if (missing == images)
        return FL_FAIL(error, FL_ERROR_NOT_FOUND,
                       "%s: it has none of the images that the annotations name, such as \"%s\"; "
                       "give the folder that holds them",
                       self->root, example);
    if (missing > 0)
        fl_warn("%s: %lld of the %lld images, such as \"%s\", are missing or empty, and will be "
                "bad rows",
                self->root, missing, images, example);
    return FL_OK;
}

static fl_status find_images(finder *self, fl_listing *listing, fl_error *error) {
    if (!self->name_of || !self->image_of || !self->found)
        return FL_OUT_OF_MEMORY(error);
    FL_TRY(choose_dropped(self, error));
    for (int64_t image = 0; image < self->index->summary.images; image++)
        FL_TRY(add_name(self, image, error));
    FL_TRY(find_sizes(self, error));
    FL_TRY(report_missing(self, error));
    return fill_listing(self, listing, error);
}

fl_status fl_coco_find_images(fl_listing *listing, const char *root, const fl_coco_index *index,
                              fl_error *error) {
    size_t count = (size_t)index->summary.images;
    finder self = {.storage = listing->storage,
                   .root = root,
                   .index = index,
                   .name_of = calloc(count, sizeof(int64_t)),
                   .image_of = calloc(count, sizeof(int64_t)),
                   .found = calloc(count, sizeof(fl_entry))};
    fl_status status = find_images(&self, listing, error);
    fl_strings_free(&self.names);
    fl_strings_free(&self.folders);
    free(self.name_of);
    free(self.image_of);
    free(self.found);
    return status;
}
