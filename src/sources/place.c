#include "sources/place.h"

#include <stdio.h>

#include "sources/folders/listing.h"

/* Files that all lie in one folder have that folder as their place, however they were named. */
static void place_listing(const fl_listing *listing, char place[PATH_MAX]) {
    const fl_listed_folder *first = fl_listing_folder(listing, 0);
    const char *path = fl_listing_text(listing, first->path);
    bool has_root = fl_listing_folder_count(listing) > 1 && first->relative > first->path;
    size_t length = has_root ? (size_t)(first->relative - first->path) : strlen(path);
    while (length > 1 && path[length - 1] == '/')
        length--;
    snprintf(place, PATH_MAX, "%.*s", (int)length, path);
}

void fl_source_place(const fl_source *source, char place[PATH_MAX]) {
    *place = '\0';
    if (source->rows > 0 && source->listing) {
        place_listing(source->listing, place);
    } else if (source->rows > 0 && source->class->describe) {
        /* A description is a path, and then perhaps words such as ", at its row 0". */
        source->class->describe(source, 0, place, PATH_MAX);
        char *words = strstr(place, ", at ");
        if (words)
            *words = '\0';
        place[fl_path_length(place)] = '\0';
    }
}
