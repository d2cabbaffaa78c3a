#include "sources/folders/listing.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "base/hash.h"
#include "base/numbers.h"

void fl_listing_free(fl_listing *listing) {
    fl_storage_release(listing->storage);
    fl_vector_free(&listing->text);
    fl_vector_free(&listing->folders);
    fl_vector_free(&listing->files);
    fl_strings_free(&listing->classes);
}

/* A folder's files must be neighbours, so a folder is listed again whenever the rows return to it.
 */
fl_status fl_listing_choose(fl_listing *listing, const fl_listing *all, const int64_t *rows,
                            int64_t count, fl_error *error) {
    listing->storage = fl_storage_retain(all->storage);
    fl_vector_add(&listing->text, all->text.data, all->text.size);
    for (int64_t i = 0; i < count; i++) {
        fl_listed_file file = *fl_listing_file(all, rows[i]);
        if (i == 0 || file.folder != fl_listing_file(all, rows[i - 1])->folder)
            fl_vector_add(&listing->folders, fl_listing_folder(all, file.folder),
                          sizeof(fl_listed_folder));
        file.folder = (int32_t)fl_listing_folder_count(listing) - 1;
        fl_vector_add(&listing->files, &file, sizeof file);
    }
    FL_TRY(fl_vector_check(&listing->text, error));
    FL_TRY(fl_vector_check(&listing->folders, error));
    return fl_vector_check(&listing->files, error);
}

size_t fl_listing_path(const fl_listing *listing, int64_t row, char *path, size_t size) {
    const fl_listed_file *file = fl_listing_file(listing, row);
    const char *folder = fl_listing_text(listing, fl_listing_folder(listing, file->folder)->path);
    int length =
        snprintf(path, size, "%s%s%s", folder, folder[strlen(folder) - 1] == '/' ? "" : "/",
                 fl_listing_text(listing, file->name));
    return (size_t)fl_min(length, (int64_t)size - 1);
}

uint64_t fl_listing_identity(const fl_listing *listing) {
    uint64_t hash = 0, folder_hash = 0;
    bool has_query = false;
    for (int64_t row = 0, folder = -1; row < fl_listing_rows(listing); row++) {
        const fl_listed_file *file = fl_listing_file(listing, row);
        if (file->folder != folder) {
            folder = file->folder;
            has_query = fl_path_has_trait(
                fl_listing_text(listing, fl_listing_folder(listing, folder)->path),
                FL_STORE_PATH_HAS_QUERY);
            int64_t relative = fl_listing_folder(listing, folder)->relative;
            folder_hash = fl_hash_text(0, fl_listing_text(listing, relative));
        }
        const char *name = fl_listing_text(listing, file->name);
        uint64_t name_hash =
            fl_hash_bytes(folder_hash, name, has_query ? strcspn(name, "?") : strlen(name));
        hash = fl_hash(hash, fl_hash(name_hash, (uint64_t)file->size));
    }
    return hash;
}

/* Neighbouring names usually begin alike. So a name is saved as the length of the prefix that it
 * shares with the previous name, followed by the rest of the name. */
static void save_name(const char *name, const char **previous, fl_vector *out) {
    size_t shared = 0;
    for (size_t most = strlen(*previous); shared < most && name[shared] == (*previous)[shared];)
        shared++;
    fl_write_small(out, (int64_t)shared);
    fl_vector_add(out, name + shared, strlen(name + shared) + 1);
    *previous = name;
}

void fl_listing_save(const fl_listing *listing, fl_vector *out) {
    fl_storage_save(listing->storage, out);
    fl_write_names(out, fl_strings_view(&listing->classes));
    fl_write_number(out, fl_listing_folder_count(listing));
    const char *last_path = "", *last_name = "";
    for (int64_t i = 0, row = 0; i < fl_listing_folder_count(listing); i++) {
        const fl_listed_folder *folder = fl_listing_folder(listing, i);
        save_name(fl_listing_text(listing, folder->path), &last_path, out);
        fl_write_small(out, folder->relative - folder->path);
        fl_write_number(out, folder->label);
        int64_t end = row;
        while (end < fl_listing_rows(listing) && fl_listing_file(listing, end)->folder == i)
            end++;
        fl_write_small(out, end - row);
        for (; row < end; row++) {
            const fl_listed_file *file = fl_listing_file(listing, row);
            save_name(fl_listing_text(listing, file->name), &last_name, out);
            fl_write_small(out, file->size);
            fl_write_small(out, file->version);
        }
    }
}

/* `name` holds the previous name, and is updated to the next. Appends the new name to the listing's
 * text, and returns its offset there. */
static int64_t load_name(fl_listing *listing, fl_reader *in, char name[PATH_MAX]) {
    size_t shared = (size_t)fl_read_small(in, (int64_t)strlen(name));
    size_t room = (size_t)fl_min(in->end - in->at, PATH_MAX - (int64_t)shared);
    size_t rest = strnlen((const char *)in->at, room);
    in->failed |= rest == room;
    int64_t start = (int64_t)listing->text.size;
    if (in->failed)
        return start;
    memcpy(name + shared, in->at, rest + 1);
    in->at += rest + 1;
    fl_vector_add(&listing->text, name, shared + rest + 1);
    return start;
}

fl_status fl_listing_load(fl_listing *listing, fl_reader *in, fl_error *error) {
    FL_TRY(fl_storage_load(in, &listing->storage, error));
    FL_TRY(fl_read_names(in, &listing->classes, error));
    char path[PATH_MAX] = "", name[PATH_MAX] = "";
    for (int64_t i = 0, folders = fl_read_count(in); i < folders && !in->failed; i++) {
        fl_listed_folder folder = {.path = load_name(listing, in, path)};
        folder.relative = folder.path + fl_read_small(in, (int64_t)strlen(path));
        folder.label = fl_read_number(in);
        in->failed |= *path == '\0';
        fl_vector_add(&listing->folders, &folder, sizeof folder);
        for (int64_t files = fl_read_small(in, FL_HUGE_SIZE); files > 0 && !in->failed; files--) {
            fl_listed_file file = {.folder = (int32_t)i, .name = load_name(listing, in, name)};
            file.size = fl_read_small(in, FL_HUGE_SIZE);
            file.version = (uint32_t)fl_read_small(in, UINT32_MAX);
            fl_vector_add(&listing->files, &file, sizeof file);
        }
    }
    fl_vector_trim(&listing->text);
    fl_vector_trim(&listing->files);
    if (listing->text.failed || listing->folders.failed || listing->files.failed)
        return FL_OUT_OF_MEMORY(error);
    return fl_reader_check(in, error);
}
