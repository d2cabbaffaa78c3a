#include "io/path.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "base/numbers.h"

enum { MOST_EXPANDED_PATHS = 1 << 22 };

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

size_t fl_path_length(const char *path) {
    return fl_path_is_web(path) ? strcspn(path, "?#") : strlen(path);
}

bool fl_has_extension(const char *name, fl_names extensions) {
    const char *dot = strrchr(name, '.');
    for (size_t i = 0; dot && i < extensions.count; i++)
        if (strcasecmp(dot + 1, extensions.items[i]) == 0)
            return true;
    return false;
}

static bool has_scheme(const char *path, const char *scheme) {
    size_t length = strlen(scheme);
    return strncasecmp(path, scheme, length) == 0 && strncmp(path + length, "://", 3) == 0;
}

/* A space in a query is encoded now, so that a message can tell where the URL ends. */
static fl_status join_url(const char *scheme, const char *rest, char **url, fl_error *error) {
    fl_vector text = {0};
    size_t start = *scheme == 'h' ? strcspn(rest, "?") : strlen(rest);
    fl_vector_print(&text, "%s%.*s", scheme, (int)start, rest);
    for (const char *at = rest + start; *at; at++)
        fl_vector_print(&text, *at == ' ' || *at == '"' ? "%%%02X" : "%c", *at);
    if (text.failed) {
        fl_vector_free(&text);
        return FL_OUT_OF_MEMORY(error);
    }
    *url = text.data;
    return FL_OK;
}

static fl_status resolve_url(const char *path, char **absolute, fl_error *error) {
    static const char *const schemes[][2] = {
        {"s3", "s3"}, {"s3a", "s3"}, {"http", "http"}, {"https", "https"}};
    const char *rest = strstr(path, "://");
    for (size_t i = 0; i < FL_COUNT(schemes); i++)
        if (has_scheme(path, schemes[i][0]))
            return join_url(schemes[i][1], rest, absolute, error);
    return FL_REFUSE(error,
                     "%.*s:// paths cannot be read; only local ones, s3://, http:// and https://",
                     (int)(rest - path), path);
}

fl_status fl_path_resolve(const char *path, char **absolute, fl_error *error) {
    if (has_scheme(path, "file"))
        path += strlen("file://");
    if (*path == '\0')
        return FL_REFUSE(error, "a path is empty");
    if (strncmp(path + strcspn(path, ":/"), "://", 3) == 0)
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

static fl_status expand_with(const char *pattern, const char *open, const char *middle, int length,
                             fl_strings *paths, fl_error *error) {
    char *expanded;
    if (asprintf(&expanded, "%.*s%.*s%s", (int)(open - pattern), pattern, length, middle,
                 strchr(open, '}') + 1) < 0)
        return FL_OUT_OF_MEMORY(error);
    fl_status status = fl_expand_braces(expanded, paths, error);
    free(expanded);
    return status;
}

/* As in a shell, a leading zero at either end pads all the numbers. */
static fl_status expand_range(const char *pattern, const char *open, fl_strings *paths,
                              fl_error *error) {
    char *dots, *close;
    long long first = strtoll(open + 1, &dots, 10), last = strtoll(dots + 2, &close, 10);
    int first_digits = (int)(dots - open - 1), last_digits = (int)(close - dots - 2);
    bool padded = (open[1] == '0' && first_digits > 1) || (dots[2] == '0' && last_digits > 1);
    for (long long number = first;; number += first < last ? 1 : -1) {
        char text[48];
        int length = snprintf(text, sizeof text, "%0*lld",
                              padded ? (int)fl_max(first_digits, last_digits) : 0, number);
        FL_TRY(expand_with(pattern, open, text, length, paths, error));
        if (number == last)
            return FL_OK;
    }
}

static bool is_range(const char *open) {
    size_t first = strspn(open + 1, "0123456789");
    if (first == 0 || first > 18 || strncmp(open + 1 + first, "..", 2) != 0)
        return false;
    size_t last = strspn(open + 3 + first, "0123456789");
    return last > 0 && last <= 18 && open[3 + first + last] == '}';
}

fl_status fl_expand_braces(const char *pattern, fl_strings *paths, fl_error *error) {
    for (const char *open = strchr(pattern, '{'); open; open = strchr(open + 1, '{')) {
        size_t inside = strcspn(open + 1, "{}");
        if (is_range(open))
            return expand_range(pattern, open, paths, error);
        if (open[1 + inside] != '}' || !memchr(open, ',', inside + 1))
            continue;
        for (const char *item = open; *item != '}'; item += 1 + strcspn(item + 1, ",}"))
            FL_TRY(
                expand_with(pattern, open, item + 1, (int)strcspn(item + 1, ",}"), paths, error));
        return FL_OK;
    }
    if (fl_strings_view(paths).count >= MOST_EXPANDED_PATHS)
        return FL_REFUSE(error, "braces may stand for at most %d paths", MOST_EXPANDED_PATHS);
    return fl_strings_add(paths, pattern, error);
}

void fl_url_encode(fl_vector *out, const char *text, const char *kept) {
    for (; *text; text++) {
        unsigned char byte = (unsigned char)*text;
        if (byte < 128 && (isalnum(byte) || strchr(kept, byte)))
            fl_vector_add(out, text, 1);
        else
            fl_vector_print(out, "%%%02X", byte);
    }
}

void fl_url_decode(char *text, bool plus_is_space) {
    char *out = text;
    for (; *text; text++) {
        if (*text == '%' && isxdigit((unsigned char)text[1]) && isxdigit((unsigned char)text[2])) {
            *out++ = (char)strtol((char[]){text[1], text[2], '\0'}, NULL, 16);
            text += 2;
        } else {
            *out++ = (char)(plus_is_space && *text == '+' ? ' ' : *text);
        }
    }
    *out = '\0';
}
