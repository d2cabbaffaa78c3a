/* The words that stores and their callers share: a file as it is listed, and a file to be read. */
#pragma once

#include <stdatomic.h>

#include "base/error.h"

/* Describes one file or folder. */
typedef struct fl_entry {
    const char *name; /* Set only in a listing, where it is relative to the folder. */
    bool is_folder;
    bool is_lost_folder; /* True for a broken link that has no extension, as folders have none. */
    int64_t size;
    uint32_t version;  /* A hash of a file's ETag or time of change, or 0 if it has neither. */
    uint64_t identity; /* All paths that lead to the same folder give the same identity. */
} fl_entry;

/* A version that comes from an ETag or a time is odd. Any other version stays the same when the
 * file is replaced. */
static inline bool fl_version_shows_changes(uint32_t version) { return version & 1; }

/* Receives the entries of a folder while a store lists the folder. */
typedef struct fl_lister {
    void *context;
    /* If this returns false, the store skips the file without a stat, which saves a round trip. */
    bool (*wants_file)(void *context, const char *name);
    /* Takes one entry, which is valid only during the call. A failure ends the listing. */
    fl_status (*add)(void *context, const fl_entry *entry, fl_error *error);
} fl_lister;

#define FL_UNKNOWN_SIZE (-1)

/* The hash of a range that is very likely to change when the file does, such as a footer. */
typedef struct fl_file_sample {
    int64_t offset, size;
    uint64_t hash;
} fl_file_sample;

/* Tells a local file that was replaced from one that was only touched or copied. The sample is
 * read again whenever the file's version differs from `version`. */
typedef struct fl_change_check {
    fl_file_sample sample;
    _Atomic uint32_t version; /* The latest version of the file in which the sample matched. */
} fl_change_check;

/* A file as it was when it was listed. Reading a file that has changed since then is an error.
 *
 * The size must always match. In a store with FL_STORE_HAS_VERSIONS the version must match too. A
 * local file's version proves nothing, because each machine may have its own copy and files get
 * touched. The local store runs the change check instead. */
typedef struct fl_object {
    const char *path; /* A result of fl_path_resolve. */
    int64_t size;
    uint32_t version;              /* 0 if it is not known. */
    fl_change_check *change_check; /* May be NULL. */
    /* True if the reader recognises gzip and inflates it. Only such a reader may be given the
     * stored bytes of a file that its store keeps compressed. */
    bool accepts_gzip;
} fl_object;
