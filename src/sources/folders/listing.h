/* A listing is the list of files behind a source that has one row for each file. Each file takes
 * its label from its folder. The files are in the order of torchvision's ImageFolder. A row costs
 * 24 bytes, plus its file's name. */
#pragma once

#include "io/path.h"
#include "sources/source.h"

typedef struct fl_listed_folder {
    int64_t path; /* the offset, in the listing's `text`, of the folder's absolute path */
    /* The offset of the folder's relative path. That is the last part of the absolute path, and
     * stays the same when the dataset is copied elsewhere. */
    int64_t relative;
    int64_t label;
} fl_listed_folder;

typedef struct fl_listed_file {
    int32_t folder;   /* an index into the listing's `folders` */
    uint32_t version; /* 0 unless the file is remote */
    int64_t name;     /* an offset into the listing's `text` */
    int64_t size;
} fl_listed_file;

/* Start from a zeroed struct, and free it after a failure too. */
typedef struct fl_listing {
    fl_storage *storage; /* owned */
    fl_vector text;      /* all the paths and names, each followed by a zero byte */
    fl_vector folders;   /* of fl_listed_folder */
    fl_vector files;     /* of fl_listed_file; one for each row */
    fl_strings classes;  /* empty if there are no labels */
} fl_listing;

/* Says which files a listing looks for. */
typedef struct fl_file_kind {
    const char *plural; /* for messages, such as "images" */
    /* True for the files that are taken from a folder. */
    bool (*is_listed)(const char *name);
    /* True for those files, and also for lookalikes, such as an image with an unusual extension. A
     * lookalike in a folder is left out with a warning, but a pattern can name it. */
    bool (*is_related)(const char *name);
    /* True for the lookalikes whose format has no decoder. The function may be NULL. */
    bool (*is_undecodable)(const char *name);
    /* True if files beside the sub-folders are listed too. Such a folder then has no classes. */
    bool keeps_loose_files;
    /* True if folders never give classes. The files of every sub-folder are then listed. */
    bool has_no_classes;
} fl_file_kind;

/* Lists the files that the user's paths stand for. Set the listing's `storage` first. `classes` are
 * in the order of their labels. If there are none, the classes are the folders' names, sorted. */
FL_CHECKED fl_status fl_listing_build(fl_listing *listing, fl_names paths, const fl_file_kind *kind,
                                      fl_names classes, fl_error *error);
/* Fills a zeroed listing with some rows of `all`, in the given order. It copies no classes. */
FL_CHECKED fl_status fl_listing_choose(fl_listing *listing, const fl_listing *all,
                                       const int64_t *rows, int64_t count, fl_error *error);
/* These build a listing without classes from files that the caller has found. Add the files in the
 * order of their folders. Running out of memory is reported only by fl_listing_check. */
void fl_listing_add_folder(fl_listing *listing, const char *path);
void fl_listing_add_file(fl_listing *listing, int64_t folder, const char *name, int64_t size,
                         uint32_t version);
FL_CHECKED fl_status fl_listing_check(const fl_listing *listing, fl_error *error);
/* For a kind without classes. Returns false if the user named single files of the folder. */
bool fl_listing_has_whole_folder(const fl_listing *listing, int64_t folder);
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

static inline const char *fl_listing_folder_path(const fl_listing *listing, int64_t folder) {
    return fl_listing_text(listing, fl_listing_folder(listing, folder)->path);
}

/* Writes the row's absolute path, truncated to fit `size`. Returns the length that was written. */
size_t fl_listing_path(const fl_listing *listing, int64_t row, char *path, size_t size);
/* Returns a hash of the files' relative paths and sizes, for a source's identity. */
uint64_t fl_listing_identity(const fl_listing *listing);
/* Returns true if any of the files is remote. */
bool fl_listing_is_remote(const fl_listing *listing);
/* Describes the row's file for reading. The object's path is built in `path`. */
fl_object fl_listing_object(const fl_listing *listing, int64_t row, char path[PATH_MAX]);

/* Fills in a source with one row for each file, apart from its columns and classes. */
void fl_listing_describe_rows(const fl_listing *listing, fl_source *source);
/* Does the same, and adds the classes and columns. The first columns are the file's bytes, under
 * `name`; then label, if there are classes; and then path. The source may add more columns. */
FL_CHECKED fl_status fl_listing_describe(const fl_listing *listing, const char *name,
                                         fl_source *source, fl_error *error);
/* Writes those first columns to the slot work->slots[work->done]. `row` is the file's row in the
 * listing. */
FL_CHECKED fl_status fl_listing_decode(const fl_listing *listing, int64_t row,
                                       const fl_source_work *work, fl_error *error);
