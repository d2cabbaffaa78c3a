#include "io/store.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

char *fl_path_join(const char *folder, const char *name) {
    size_t length = strlen(folder);
    bool needs_slash = length > 0 && folder[length - 1] != '/' && *name != '\0';
    char *path;
    return asprintf(&path, "%s%s%s", folder, needs_slash ? "/" : "", name) < 0 ? NULL : path;
}

const char *fl_path_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

/* Removes "." and doubled or final slashes. ".." stays: after a link it means something else. */
static void tidy_path(char *path) {
    char *out = path;
    for (const char *in = path; *in;) {
        bool empty = in[0] == '/' && (in[1] == '/' || in[1] == '\0');
        bool dot = in[0] == '/' && in[1] == '.' && (in[2] == '/' || in[2] == '\0');
        if (!empty && !dot)
            *out++ = *in;
        in += dot ? 2 : 1;
    }
    if (out == path)
        *out++ = '/';
    *out = '\0';
}

fl_status fl_store_resolve(const char *path, const fl_store **store, char **absolute,
                           fl_error *error) {
    if (*path == '\0')
        return FL_FAIL(error, FL_ERROR_ARGUMENT, "a path is empty");
    if (strncmp(path + strcspn(path, ":/"), "://", 3) == 0)
        return FL_FAIL(error, FL_ERROR_ARGUMENT, "%.*s:// paths cannot be read; only local ones",
                       (int)strcspn(path, ":"), path);
    const char *home = getenv("HOME");
    char *joined;
    if (path[0] == '/') {
        joined = strdup(path);
    } else if (path[0] == '~' && (path[1] == '/' || path[1] == '\0') && home && home[0] == '/') {
        joined = fl_path_join(home, path + 1);
    } else {
        char *directory = getcwd(NULL, 0);
        if (!directory)
            return fl_error_from_errno(error, errno, "cannot find the current directory");
        joined = fl_path_join(directory, path);
        free(directory);
    }
    if (!joined)
        return FL_OUT_OF_MEMORY(error);
    tidy_path(joined);
    *store = &fl_local_store;
    *absolute = joined;
    return FL_OK;
}
