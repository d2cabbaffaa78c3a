/* Reads and writes files in the cache folder, which any number of processes and machines may share.
 *
 * Each file is named by a key, and lies in a sub-folder for its kind, called a shelf. A file is
 * written whole or not at all, and is checked against a hash when it is read. Everything in the
 * folder can be made again, so a failure here costs time and is never reported as an error. */
#pragma once

#include <limits.h>

#include "base/bytes.h"
#include "base/vector.h"

/* The shelves. */
#define FL_FETCHED "fetched"
#define FL_INDEXES "indexes"
#define FL_ITEM_LOGS "rows"
#define FL_JPEG_INDEXES "jpeg"
#define FL_TABLES "tables"

/* A 128-bit hash of everything that a file's contents depend on. Start from a zeroed key. */
typedef struct fl_cache_key {
    uint64_t halves[2];
} fl_cache_key;

/* Returns the key with the bytes mixed in. */
fl_cache_key fl_cache_key_add(fl_cache_key key, const void *bytes, size_t size);
/* Mixes in a resolved path. A presigned URL's signature is left out, because the signature changes
 * from run to run while the file stays the same. */
fl_cache_key fl_cache_key_add_path(fl_cache_key key, const char *path);

/* Writes the shelf's path into `path`. Returns false if no cache folder is configured. */
bool fl_cache_shelf(const char *shelf, char path[PATH_MAX]);
/* Does the same, and also tries to create the shelf. */
bool fl_cache_make_shelf(const char *shelf, char path[PATH_MAX]);

/* Writes the path of a file on the shelf. Returns false if no cache folder is configured. */
bool fl_cache_path(const char *shelf, const char *name, char path[PATH_MAX]);

/* Returns the size of the data stored under the key, or -1 if there is none. */
int64_t fl_cache_size(const char *shelf, fl_cache_key key);
/* Returns false unless the key's data has exactly this size and is intact. A damaged file is
 * deleted. A file that was read gets a new modification time, which marks it as in use. */
bool fl_cache_read(const char *shelf, fl_cache_key key, void *data, size_t size);
/* Returns false if the data was not stored. The caller holds a lock that keeps out other writers
 * of the same key. */
bool fl_cache_write(const char *shelf, fl_cache_key key, const void *data, size_t size);
/* Returns how many bytes the disk that holds the open file can take, while it keeps 5% or 20 GiB
 * free. A cache must not fill the disk that checkpoints go to. The result may be negative. */
int64_t fl_cache_room(int file);
static inline bool fl_cache_has_room(int file) { return fl_cache_room(file) >= 0; }
/* Opens a file on the shelf by name, with the flags of open(2). Returns -1 on failure. */
int fl_cache_open(const char *shelf, const char *name, int flags);
/* Deletes a file, or a folder and all that it holds. `name` is its path within the cache folder.
 * Links are not followed. Returns false if anything is left. */
bool fl_cache_delete(const char *name);

/* ---- A label tells `feedline cache` which dataset a file is for. */

/* Appends a path as printable text on one line, without the secrets that a URL may hold. */
void fl_cache_add_label(fl_vector *label, const char *path);
/* Writes a file that holds only the label. */
void fl_cache_write_label(const char *shelf, const char *name, const fl_vector *label);

/* ---- Indexes */

/* An index's file begins with this, its label and a zero byte. */
#define FL_INDEX_LABEL "index of "

/* Says how to build an index, such as the offsets in a tar file, that is worth keeping on disk. */
typedef struct fl_index_recipe {
    fl_cache_key key; /* The key must change whenever the index's format does. */
    fl_status (*build)(void *context, fl_vector *index, fl_error *error);
    void *context;
    const char *path; /* The file that is indexed, for the label. */
} fl_index_recipe;

/* Reads the index from the cache folder, or else builds the index and stores it there. If another
 * process is building the same index, a `patient` call waits, and any other returns FL_BUSY. */
FL_CHECKED fl_status fl_index_obtain(const fl_index_recipe *recipe, bool patient, fl_vector *index,
                                     fl_error *error);

/* These two serve a scan that makes several indexes. They use only the recipe's key and path, and
 * return false if the index was not stored or found. Whoever stores must keep out other writers of
 * the key, or else expect that a reader may find nothing. */
bool fl_index_store(const fl_index_recipe *recipe, fl_bytes index);
bool fl_index_find(const fl_index_recipe *recipe, fl_vector *index);

/* An index that may be too large for each process to have a copy. A zeroed struct is empty. */
typedef struct fl_mapped_index {
    fl_bytes bytes; /* at any alignment */
    /* One of these holds the bytes. */
    fl_bytes mapping;
    fl_vector copy;
} fl_mapped_index;

/* Is like fl_index_obtain, but maps the index's file, so that processes share its memory. The index
 * is an ordinary copy if it is small or could not be stored. Mapping is safe here because a file in
 * the cache folder is replaced or deleted, but never shortened. */
FL_CHECKED fl_status fl_index_map(const fl_index_recipe *recipe, bool patient, fl_mapped_index *out,
                                  fl_error *error);
/* After a pass over a mapped index, stops counting its pages as this process's until their next
 * use. */
void fl_mapped_index_rest(const fl_mapped_index *index);
void fl_mapped_index_free(fl_mapped_index *index);
