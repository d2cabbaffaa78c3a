#include "io/path.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "io/schemes.h"
#include "io/url.h"

char *fl_path_join(const char *folder, const char *name) {
    size_t length = strlen(folder);
    bool needs_slash = length > 0 && folder[length - 1] != '/' && *name != '\0';
    char *path;
    return asprintf(&path, "%s%s%s", folder, needs_slash ? "/" : "", name) < 0 ? NULL : path;
}

char *fl_path_under(const char *root, const char *name) {
    while (strncmp(name, "./", 2) == 0)
        name += 1 + strspn(name + 1, "/");
    if (!fl_path_has_trait(root, FL_STORE_PATH_HAS_QUERY))
        return fl_path_join(root, name);
    size_t length = fl_path_length(root);
    fl_vector url = {0};
    fl_vector_print(&url, "%.*s%s", (int)length, root, root[length - 1] == '/' ? "" : "/");
    fl_url_encode(&url, name, "-._~/");
    fl_vector_print(&url, "%s", root + length);
    if (url.failed)
        fl_vector_free(&url);
    return url.data;
}

const char *fl_path_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

/* Removes "." segments, and doubled or final slashes. A ".." stays, because after a symbolic link
 * it does not cancel the segment before it. */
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

bool fl_path_has_trait(const char *path, fl_store_trait trait) {
    return fl_store_classes[fl_store_index(path)]->traits & trait;
}

size_t fl_path_length(const char *path) {
    return fl_path_has_trait(path, FL_STORE_PATH_HAS_QUERY) ? strcspn(path, "?#") : strlen(path);
}

bool fl_has_extension(const char *name, fl_names extensions) {
    const char *dot = strrchr(name, '.');
    for (size_t i = 0; dot && i < extensions.count; i++)
        if (strcasecmp(dot + 1, extensions.items[i]) == 0)
            return true;
    return false;
}

bool fl_path_is_url(const char *typed) {
    const char *rest = typed + strcspn(typed, ":/");
    return strncmp(rest, "://", 3) == 0 || (strncmp(rest, "::", 2) == 0 && strstr(rest, "://"));
}

/* Spaces and quotes in a query are encoded now, so that a message can tell where the URL ends. */
static fl_status resolve_url(const char *path, char **absolute, fl_error *error) {
    const char *rest = strchr(path, ':');
    const fl_store_class *class;
    fl_vector url = {0};
    FL_TRY(fl_scheme_resolve(path, (size_t)(rest - path), &url, &class, error));
    size_t query = class->traits & FL_STORE_PATH_HAS_QUERY ? strcspn(rest, "?") : strlen(rest);
    fl_vector_add(&url, rest, query);
    for (const char *at = rest + query; *at; at++)
        fl_vector_print(&url, *at == ' ' || *at == '"' ? "%%%02X" : "%c", *at);
    if (url.failed) {
        fl_vector_free(&url);
        return FL_OUT_OF_MEMORY(error);
    }
    *absolute = url.data;
    return FL_OK;
}

fl_status fl_path_resolve(const char *path, char **absolute, fl_error *error) {
    if (strncasecmp(path, "file://", strlen("file://")) == 0)
        path += strlen("file://");
    if (*path == '\0')
        return FL_REFUSE(error, "a path is empty");
    if (fl_path_is_url(path))
        return resolve_url(path, absolute, error);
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
    *absolute = joined;
    return FL_OK;
}
