/* What a typed path means to one storage, which depends on the filesystems that it can use. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "io/filesystem/chain.h"
#include "io/filesystem/filesystem.h"
#include "io/internal.h"

/* Only the filesystem knows what such a path means, so the path is not made absolute. */
static fl_status resolve_bare(const char *typed, char **path, fl_error *error) {
    while (typed[0] == '.' && (typed[1] == '/' || typed[1] == '\0'))
        typed += 1 + strspn(typed + 1, "/");
    char *prefixed;
    if (asprintf(&prefixed, FL_BARE_PATH_PREFIX "%s", typed) < 0)
        return FL_OUT_OF_MEMORY(error);
    *path = prefixed;
    return FL_OK;
}

static fl_status resolve_for_fallback(char **url, fl_error *error) {
    return fl_has_fallback_filesystem() ? fl_chain_resolve(url, error)
                                        : fl_refuse_scheme(*url, error);
}

fl_status fl_storage_resolve(const fl_storage *storage, const char *typed, char **path,
                             fl_error *error) {
    bool has_filesystem = storage->options.filesystem != NULL;
    if (has_filesystem && *typed &&
        (!fl_path_is_url(typed) || strncasecmp(typed, "file://", strlen("file://")) == 0))
        return resolve_bare(typed, path, error);
    char *resolved;
    FL_TRY(fl_path_resolve(typed, &resolved, error));
    bool is_for_fallback = !has_filesystem && fl_store_index(resolved) == FL_STORE_INDEX_filesystem;
    fl_status status = is_for_fallback ? resolve_for_fallback(&resolved, error) : FL_OK;
    if (status == FL_OK)
        *path = resolved;
    else
        free(resolved);
    return status;
}

const char *fl_storage_listable_part(const fl_storage *storage, const char *path) {
    if (storage->options.filesystem)
        return path;
    if (!fl_path_has_trait(path, FL_STORE_CAN_LIST))
        return NULL;
    const fl_store_class *class = fl_store_classes[fl_store_index(path)];
    return class->within_root ? class->within_root(path) : path;
}
