/* The interface of a store: one kind of place where files lie, such as the file system or S3.
 *
 * A store is a folder that defines an fl_store_class, and a line in list.h. Only code in src/io
 * calls a class's functions; everything else goes through storage.h. A store that speaks HTTP
 * builds on web/http_store.h, which supplies most of the functions. Any other store that can fail
 * for a moment wraps its requests in fl_retry, from retry.h. */
#pragma once

#include "arguments/arguments.h"
#include "io/path.h"
#include "io/storage.h"

typedef struct fl_store_class fl_store_class;

enum { FL_SERVER_BITS = 4096 };

/* The first member of each store's own struct. The storage fills it in. */
typedef struct fl_store {
    const fl_store_class *class;
    /* The options outlive the store. A string that the user left out is empty, never NULL. */
    const fl_storage_options *options;
    /* fl_retry sets a bit here for each server that has answered. A hash chooses the bit. */
    _Atomic uint64_t answered[FL_SERVER_BITS / 64];
} fl_store;

enum { FL_MOST_SCHEMES = 4 };

/* The functions are called from many threads at once, and in forked children. The contracts in
 * storage.h hold for the functions of the same names here. */
struct fl_store_class {
    /* The schemes of the store's paths, in lower case and without "://". */
    const char *schemes[FL_MOST_SCHEMES];
    /* Optional. Another spelling of the first scheme, which fl_path_resolve replaces. */
    const char *alias;
    /* True if the store also serves every scheme that no other class names. */
    bool takes_other_schemes;
    unsigned traits; /* A set of fl_store_trait. */

    /* The size of the store's own struct, which the storage allocates zeroed. */
    size_t size;
    /* Optional. Every storage starts a store of every class, so this must be cheap: it checks the
     * options that only this class uses, and leaves credentials and connections for first use. */
    fl_status (*init)(fl_store *store, fl_error *error);
    /* Optional. Takes the store's own options out of fl_storage_options.arguments, after init. The
     * storage saves those arguments, and refuses any that no store takes. Strings that are borrowed
     * from `arguments` outlive the store. */
    fl_status (*configure)(fl_store *store, fl_arguments *arguments, fl_error *error);
    /* Optional. Frees what the store owns, but not the struct. It runs even if init failed. */
    void (*destroy)(fl_store *store);

    /* Optional. Returns the end of the path that lies within its root, such as a repository. The
     * segments before that are not folders. */
    const char *(*within_root)(const char *path);
    /* Optional. The end of the path, which may be a pattern, must stay as it is. */
    fl_status (*pin)(fl_store *store, char **path, fl_strings *pins, fl_error *error);
    /* A path at which there is nothing must give FL_ERROR_NOT_FOUND, because only then is the path
     * tried as a pattern. Folders must have distinct identities, or a walk mistakes them for a
     * loop of links. */
    fl_status (*stat)(fl_store *store, const char *path, fl_entry *out, fl_error *error);
    fl_status (*list)(fl_store *store, const char *folder, const fl_lister *lister,
                      fl_error *error);
    /* Fails with FL_ERROR_DATA if the file no longer matches `object`. */
    fl_status (*read)(fl_store *store, fl_object object, int64_t offset, void *data, size_t size,
                      fl_error *error);
    /* Checks the file's size against FL_LIMIT_DOWNLOAD. */
    fl_status (*read_whole)(fl_store *store, const char *path, fl_budget *budget, fl_buffer **out,
                            fl_error *error);

    /* Optional, as a pair. Without them, a background read calls fl_storage_read or
     * fl_storage_read_whole on a thread of `blocking`. With them, the store does all of the work,
     * and neither part_size nor the disk cache applies to background reads. read->cancelled is
     * already set when `cancel` is called. */
    void (*submit)(fl_store *store, fl_read_request *read, fl_task_pool *blocking);
    void (*cancel)(fl_store *store, fl_read_request *read);

    /* A longer background read is split into parts of this size, read at once. 0 never splits. */
    int64_t part_size;
    /* Optional. The most reads that the process can have in flight to stores of this class. */
    int64_t (*most_reads)(void);

    /* True if what is read goes through the disk cache, when the options turn that cache on. */
    bool uses_disk_cache;
    /* Optional. Hashes the settings that decide which server a path leads to. The disk cache adds
     * the hash to the key of a file that has no version, so that two servers' files stay apart. */
    uint64_t (*hash_server)(fl_store *store);
};
