/* Decides a listing's classes, and gives each folder its label. */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "sources/folders/internal.h"

/* A file that the user named directly takes its parent folder's name as its class. It gets no class
 * if the listing has a flat folder, or if all the files share one parent and no classes
 * were given. */
static fl_status settle_single_files(fl_listing *listing, fl_strings *found, bool classes_given,
                                     fl_error *error) {
    bool labelled = classes_given;
    for (int64_t i = 0; i < fl_listing_folder_count(listing); i++) {
        const fl_listed_folder *folder = fl_listing_folder(listing, i);
        labelled |=
            folder->label == FL_CLASS_FOLDER ||
            strcmp(fl_listing_text(listing, folder->path), fl_listing_text(listing, 0)) != 0;
    }
    for (int64_t i = 0; i < fl_listing_folder_count(listing); i++)
        if (fl_listing_folder(listing, i)->label == FL_FLAT_FOLDER)
            labelled = false;
    for (int64_t i = 0; i < fl_listing_folder_count(listing); i++) {
        fl_listed_folder *folder = fl_listing_folder(listing, i);
        if (folder->label != FL_PARENT_OF_FILE)
            continue;
        const char *parent = fl_listing_text(listing, folder->relative);
        folder->label = labelled ? FL_CLASS_FOLDER : FL_FLAT_FOLDER;
        if (labelled)
            FL_TRY(fl_strings_add(found, parent, error));
        else
            folder->relative += (int64_t)strlen(parent);
    }
    return FL_OK;
}

/* Finds a class's label by binary search, because there may be thousands of classes. */
typedef struct class_index {
    fl_strings sorted;
    int64_t *labels; /* indexed like `sorted` */
    bool *used;      /* indexed by label; true if some folder has the label */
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
            return FL_REFUSE(error, "\"%s\" is in classes twice", classes.items[label]);
        index->labels[place] = (int64_t)label;
    }
    return FL_OK;
}

static fl_status label_folder(fl_listing *listing, fl_listed_folder *folder,
                              const class_index *index, fl_error *error) {
    const char *path = fl_listing_text(listing, folder->path);
    if (folder->label == FL_FLAT_FOLDER)
        return FL_REFUSE(error, "%s has no class folders, but other paths have; read it separately",
                         path);
    const char *relative = fl_listing_text(listing, folder->relative);
    char name[NAME_MAX * 4];
    snprintf(name, sizeof name, "%.*s", (int)strcspn(relative, "/"), relative);
    int64_t place = fl_names_search(fl_strings_view(&index->sorted), name);
    if (place < 0)
        return FL_REFUSE(error, "%s: \"%s\" is not among the classes given", path, name);
    folder->label = index->labels[place];
    index->used[folder->label] = true;
    return FL_OK;
}

/* A flat folder becomes a class folder if its own name is among the user's classes. */
static fl_status settle_flat_folders(fl_listing *listing, fl_strings *found, fl_names given,
                                     fl_error *error) {
    for (int64_t i = 0; i < fl_listing_folder_count(listing); i++) {
        fl_listed_folder *folder = fl_listing_folder(listing, i);
        const char *name = fl_path_name(fl_listing_text(listing, folder->path));
        if (folder->label != FL_FLAT_FOLDER || fl_names_find(given, name) < 0)
            continue;
        folder->label = FL_CLASS_FOLDER;
        folder->relative -= (int64_t)strlen(name);
        FL_TRY(fl_strings_add(found, name, error));
    }
    return FL_OK;
}

/* Warns if several folders have become one class because they have the same name. This happens when
 * each class keeps its files in a folder called "images". */
static void warn_of_merged_folders(const fl_listing *listing) {
    const fl_listed_folder *first = fl_listing_folder(listing, 0);
    fl_cases merged = {0};
    for (int64_t i = 1; i < fl_listing_folder_count(listing); i++) {
        const char *path = fl_listing_text(listing, fl_listing_folder(listing, i)->path);
        if (strncmp(path, fl_listing_text(listing, first->path),
                    (size_t)(first->relative - first->path)) != 0)
            fl_cases_add(&merged, "", path);
    }
    fl_cases_warn(&merged, "other folders have the first one's name",
                  "so every label is 0; to label by the folders above them, name the folder that "
                  "holds those");
}

fl_status fl_listing_label(fl_listing *listing, fl_strings *found, fl_names given,
                           fl_error *error) {
    FL_TRY(settle_flat_folders(listing, found, given, error));
    FL_TRY(settle_single_files(listing, found, given.count > 0, error));
    fl_strings_sort_unique(found);
    fl_names classes = fl_strings_view(found);
    if (classes.count == 0) {
        fl_cases flat = {0};
        for (int64_t i = 0; i < fl_listing_folder_count(listing) && given.count > 0; i++)
            fl_cases_add(&flat, "", fl_listing_text(listing, fl_listing_folder(listing, i)->path));
        fl_cases_warn(&flat, "classes were given for folders that have none",
                      "there is no label column");
        return FL_OK;
    }
    if (given.count > 0)
        classes = given;
    else if (classes.count == 1)
        warn_of_merged_folders(listing);
    FL_TRY(fl_strings_add_all(&listing->classes, classes, error));

    class_index index = {0};
    fl_status status = index_classes(&index, classes, error);
    for (int64_t i = 0; i < fl_listing_folder_count(listing) && status == FL_OK; i++)
        status = label_folder(listing, fl_listing_folder(listing, i), &index, error);
    fl_cases empty = {0};
    for (size_t label = 0; label < classes.count && status == FL_OK && given.count == 0; label++)
        if (!index.used[label])
            fl_cases_add(&empty, "", classes.items[label]);
    fl_cases_warn(&empty, "some class folders are empty",
                  "each still takes a label; pass classes= to leave them out");
    fl_strings_free(&index.sorted);
    free(index.labels);
    free(index.used);
    return status;
}
