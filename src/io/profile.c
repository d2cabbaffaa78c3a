#include "io/profile.h"

#include <ctype.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

const char *fl_environment(const char *name) {
    const char *text = getenv(name);
    return text && *text ? text : NULL;
}

const char *fl_profile_name(const char *given) {
    const char *name = given && *given ? given : fl_environment("AWS_PROFILE");
    name = name ? name : fl_environment("AWS_DEFAULT_PROFILE");
    return name ? name : "default";
}

static FILE *open_file(const char *variable, const char *name) {
    const char *given = fl_environment(variable), *home = fl_environment("HOME");
    char path[PATH_MAX];
    if (given && given[0] != '~')
        return fopen(given, "re");
    snprintf(path, sizeof path, "%s%s%s", home ? home : "", given ? given + 1 : "/.aws/",
             given ? "" : name);
    return fopen(path, "re");
}

static char *trim(char *text) {
    text += strspn(text, " \t");
    for (size_t length = strlen(text); length > 0 && isspace((unsigned char)text[length - 1]);)
        text[--length] = '\0';
    return text;
}

/* The config file writes "[profile name]", but for the default. */
static bool is_heading_of(char *line, const char *profile) {
    line[strcspn(line, "]")] = '\0';
    char *name = trim(line + 1);
    return strcmp(strncmp(name, "profile ", 8) == 0 ? trim(name + 8) : name, profile) == 0;
}

/* With no setting, looks for the profile alone. */
static bool search(FILE *file, const char *profile, const char *setting, char *value, size_t size) {
    char *line = NULL;
    size_t capacity = 0;
    bool inside = false, found = false;
    while (file && !found && getline(&line, &capacity, file) > 0) {
        char *text = trim(line), *equals = strchr(text, '=');
        // NOLINTNEXTLINE(clang-analyzer-security.ArrayBound): trim stops at the terminator
        if (text[0] == '[') {
            inside = is_heading_of(text, profile);
            found = inside && !setting;
        } else if (inside && equals && setting) {
            *equals = '\0';
            found = strcasecmp(trim(text), setting) == 0 &&
                    (size_t)snprintf(value, size, "%s", trim(equals + 1)) < size && *value;
        }
    }
    free(line);
    if (file)
        fclose(file);
    return found;
}

bool fl_profile_get(const char *profile, const char *setting, char *value, size_t size) {
    bool found = search(open_file("AWS_SHARED_CREDENTIALS_FILE", "credentials"), profile, setting,
                        value, size) ||
                 search(open_file("AWS_CONFIG_FILE", "config"), profile, setting, value, size);
    if (!found && size > 0)
        *value = '\0';
    return found;
}

bool fl_profile_exists(const char *profile) { return fl_profile_get(profile, NULL, NULL, 0); }
