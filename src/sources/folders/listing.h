/* The files of a dataset that has one row to a file, with labels from their folders, in the order
 * of torchvision's ImageFolder. A row costs 24 bytes and its file's name. */
#pragma once

#include "io/path.h"
#include "sources/source.h"

typedef struct fl_listed_folder {
    int64_t path;     /* an offset into `text`; absolute */
    int64_t relative; /* likewise: the end of it, which is the same wherever the data is copied */
    int64_t label;
} fl_listed_folder;

typedef struct fl_listed_file {
    int32_t folder;
    uint32_t version; /* of a remote one */
    int64_t name, size;
} fl_listed_file;

/* Start from one that has only its store, which it owns. */
typedef struct fl_listing {
    fl_storage *storage;
    fl_vector text, folders, files;
    fl_strings classes; /* none if there are no labels */
} fl_listing;

/* What a listing looks for. */
typedef struct fl_file_kind {
    const char *plural;
    bool (*is_listed)(const char *name);
    /* Also true of lookalikes, which a folder leaves out with a warning but a pattern can name. */
    bool (*is_related)(const char *name);
} fl_file_kind;

FL_CHECKED fl_status fl_listing_build(fl_listing *listing, fl_names paths, const fl_file_kind *kind,
                                      fl_names classes, fl_error *error);
void fl_listing_free(fl_listing *listing);
void fl_listing_save(const fl_listing *listing, fl_vector *out);
FL_CHECKED fl_status fl_listing_load(fl_listing *listing, fl_reader *in, fl_error *error);

static inline int64_t fl_listing_rows(const fl_listing *listing) {
    return (int64_t)FL_VECTOR_COUNT(&listing->files, fl_listed_file);
}

static inline const fl_listed_file *fl_listing_file(const fl_listing *listing, int64_t row) {
    return (const fl_listed_file *)listing->files.data + row;
}

static inline int64_t fl_listing_folder_count(const fl_listing *listing) {
    return (int64_t)FL_VECTOR_COUNT(&listing->folders, fl_listed_folder);
}

static inline fl_listed_folder *fl_listing_folder(const fl_listing *listing, int64_t folder) {
    return (fl_listed_folder *)listing->folders.data + folder;
}

static inline const char *fl_listing_text(const fl_listing *listing, int64_t offset) {
    return (const char *)listing->text.data + offset;
}

/* Writes the row's absolute path, cut to fit, and returns its length. */
size_t fl_listing_path(const fl_listing *listing, int64_t row, char *path, size_t size);
/* A hash of the relative paths and the sizes. */
uint64_t fl_listing_identity(const fl_listing *listing);
bool fl_listing_is_remote(const fl_listing *listing);
fl_object fl_listing_object(const fl_listing *listing, int64_t row, char path[PATH_MAX]);

/* Gives a source a row for each file, and its first columns: the bytes, under this name, label if
 * there are classes, and path. */
FL_CHECKED fl_status fl_listing_describe(const fl_listing *listing, const char *name,
                                         fl_source *source, fl_error *error);
/* Writes those columns of a file to the work's row in hand. */
FL_CHECKED fl_status fl_listing_decode(const fl_listing *listing, int64_t row,
                                       const fl_source_work *work, fl_error *error);
