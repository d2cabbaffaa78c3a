/* The store that reads through a caller's fl_filesystem, as Python's does through fsspec.
 *
 * A storage that was given a filesystem sends every path here. Any other storage sends here the
 * schemes that no other store names, and the process's fallback filesystem serves them. */
#pragma once

#include "io/store.h"

/* Begins a path that was typed without a scheme for a storage's own filesystem. It keeps the path
 * from being taken for a local one. The filesystem never sees it. */
#define FL_BARE_PATH_PREFIX "fs://"

/* Gives the store a filesystem of its own. The store owns the context even if this call fails. */
FL_CHECKED fl_status fl_filesystem_store_adopt(fl_store *store, const fl_filesystem *given,
                                               fl_error *error);
/* Returns the filesystem that the store adopted, or NULL. */
const fl_filesystem *fl_filesystem_store_own(const fl_store *store);
/* Calls the `release` of a filesystem that will never be adopted. `given` may be NULL. */
void fl_filesystem_discard(const fl_filesystem *given);
bool fl_has_fallback_filesystem(void);

/* Makes a store for fl_storage_for_links, which must not outlive `original`. When a server that has
 * never answered fails, this store gives up early with FL_UNREACHABLE. */
FL_CHECKED fl_status fl_filesystem_store_for_links(fl_store *original, fl_store **out,
                                                   fl_error *error);
