/* Paths, which are either absolute local paths or URLs, and what a path says about its store. */
#pragma once

#include "base/text.h"

/* Puts a path that the user typed into the form that stores take, which does not depend on the
 * current directory. A local path becomes absolute, and a URL gets its scheme's usual spelling. The
 * caller frees `absolute`. A path that is meant for a storage goes through fl_storage_resolve. */
FL_CHECKED fl_status fl_path_resolve(const char *path, char **absolute, fl_error *error);

/* Whether a typed path begins with a scheme, as "s3://b/k" and "simplecache::s3://b/k" do. */
bool fl_path_is_url(const char *typed);

/* What a caller may need to know about a store, without knowing which store it is. */
typedef enum fl_store_trait {
    /* The store has folders that can be listed, so its paths may hold wildcards. */
    FL_STORE_CAN_LIST = 1 << 0,
    /* Each request costs a round trip, so requests should be few, large and made in parallel. */
    FL_STORE_HIGH_LATENCY = 1 << 1,
    /* A file's version is the same on every machine, so it can be saved and checked later. */
    FL_STORE_HAS_VERSIONS = 1 << 2,
    /* A "?" begins a URL's query, and a "#" its fragment. Neither is part of the file's name. */
    FL_STORE_PATH_HAS_QUERY = 1 << 3,
} fl_store_trait;

/* Whether the store of a resolved path has the trait. It is cheap enough for every row. */
bool fl_path_has_trait(const char *path, fl_store_trait trait);
/* The length of a resolved path without its query, which may be a signature that changes. */
size_t fl_path_length(const char *path);

/* Returns "folder/name", or `name` if the folder is empty, or NULL if memory ran out. The caller
 * frees the result. */
char *fl_path_join(const char *folder, const char *name);
/* Is like fl_path_join, for a resolved `root`. Under a web address, `name` is still a file's name,
 * so a "?", "#" or "%" in it is encoded. The root's own query, which may be a signature, stays at
 * the end. */
char *fl_path_under(const char *root, const char *name);
/* Returns the part of the path that follows the last slash. */
const char *fl_path_name(const char *path);
/* The extensions are given without a dot, and match in any letter case. */
bool fl_has_extension(const char *name, fl_names extensions);
