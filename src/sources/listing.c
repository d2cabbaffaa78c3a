#include "sources/listing.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "base/hash.h"
#include "base/numbers.h"

bool fl_has_extension(const char *name, fl_names extensions) {
    const char *dot = strrchr(name, '.');
    for (size_t i = 0; dot && i < extensions.count; i++)
        if (strcasecmp(dot + 1, extensions.items[i]) == 0)
            return true;
    return false;
}

void fl_listing_free(fl_listing *listing) {
    fl_vector_free(&listing->text);
    fl_vector_free(&listing->folders);
    fl_vector_free(&listing->files);
    fl_strings_free(&listing->classes);
}

size_t fl_listing_path(const fl_listing *listing, int64_t row, char *path, size_t size) {
    const fl_listed_file *file = fl_listing_file(listing, row);
    const char *folder = fl_listing_text(listing, fl_listing_folder(listing, file->folder)->path);
    int length = snprintf(path, size, "%s/%s", strcmp(folder, "/") == 0 ? "" : folder,
                          fl_listing_text(listing, file->name));
    return (size_t)fl_min(length, (int64_t)size - 1);
}

uint64_t fl_listing_identity(const fl_listing *listing) {
    uint64_t hash = 0, folder_hash = 0;
    for (int64_t row = 0, folder = -1; row < fl_listing_rows(listing); row++) {
        const fl_listed_file *file = fl_listing_file(listing, row);
        if (file->folder != folder) {
            folder = file->folder;
            int64_t relative = fl_listing_folder(listing, folder)->relative;
            folder_hash = fl_hash_text(0, fl_listing_text(listing, relative));
        }
        uint64_t name_hash = fl_hash_text(folder_hash, fl_listing_text(listing, file->name));
        hash = fl_hash(hash, fl_hash(name_hash, (uint64_t)file->size));
    }
    return hash;
}

void fl_listing_save(const fl_listing *listing, fl_vector *out) {
    fl_write_names(out, fl_strings_view(&listing->classes));
    fl_write_bytes(out, listing->text.data, listing->text.size);
    fl_write_bytes(out, listing->folders.data, listing->folders.size);
    fl_write_bytes(out, listing->files.data, listing->files.size);
}

static bool is_index(int64_t index, size_t count) { return index >= 0 && (size_t)index < count; }

static bool is_consistent(const fl_listing *listing) {
    size_t text = listing->text.size;
    size_t folders = FL_VECTOR_COUNT(&listing->folders, fl_listed_folder);
    for (size_t i = 0; i < folders; i++) {
        const fl_listed_folder *folder = fl_listing_folder(listing, (int64_t)i);
        if (!is_index(folder->path, text) || !is_index(folder->relative, text))
            return false;
    }
    for (int64_t row = 0; row < fl_listing_rows(listing); row++) {
        const fl_listed_file *file = fl_listing_file(listing, row);
        if (!is_index(file->folder, folders) || !is_index(file->name, text) ||
            !is_index(file->size, FL_HUGE_SIZE))
            return false;
    }
    return true;
}

fl_status fl_listing_load(fl_listing *listing, fl_reader *in, fl_error *error) {
    listing->store = &fl_local_store;
    FL_TRY(fl_read_names(in, &listing->classes, error));
    FL_TRY(fl_read_vector(in, &listing->text, error));
    FL_TRY(fl_read_vector(in, &listing->folders, error));
    FL_TRY(fl_read_vector(in, &listing->files, error));
    return is_consistent(listing) ? FL_OK : FL_DAMAGED_DATASET(error);
}
