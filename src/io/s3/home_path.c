#include "io/s3/home_path.h"

#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define NAME_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"

/* A service that systemd starts may have no HOME. */
static void add_home(fl_vector *out) {
    const char *home = getenv("HOME");
    struct passwd user, *found = NULL;
    char strings[4096];
    if (!home && getpwuid_r(getuid(), &user, strings, sizeof strings, &found) == 0 && found)
        home = found->pw_dir;
    fl_vector_print(out, "%s", home ? home : "~");
}

/* If `*text` begins with a variable that is set, returns its value and moves `*text` past it. */
static const char *take_variable(const char **text) {
    if (**text != '$')
        return NULL;
    bool has_braces = (*text)[1] == '{';
    const char *start = *text + 1 + has_braces, *end = start + strspn(start, NAME_LETTERS);
    char name[256];
    snprintf(name, sizeof name, "%.*s", (int)(end - start), start);
    const char *value = !has_braces || *end == '}' ? getenv(name) : NULL;
    if (value)
        *text = end + has_braces;
    return value;
}

void fl_home_path_expand(fl_vector *out, const char *path) {
    if (strncmp(path, "~/", 2) == 0) {
        add_home(out);
        path++;
    }
    while (*path) {
        const char *value = take_variable(&path);
        if (value)
            fl_vector_print(out, "%s", value);
        else
            fl_vector_add(out, path++, 1);
    }
}
