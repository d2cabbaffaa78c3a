#include "io/s3/profile.h"

#include <ctype.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "base/environment.h"
#include "io/local/local.h"

static char *trim(char *text) {
    text += strspn(text, " \t");
    for (size_t length = strlen(text); length > 0 && isspace((unsigned char)text[length - 1]);)
        text[--length] = '\0';
    return text;
}

/* A heading is "[name]" or "[profile name]". The config file uses the second form for every profile
 * but the default. */
static bool is_heading_of(char *line, const char *profile) {
    line[strcspn(line, "]")] = '\0';
    char *name = trim(line + 1);
    return strcmp(strncmp(name, "profile ", 8) == 0 ? trim(name + 8) : name, profile) == 0;
}

static fl_status take_line(fl_profile *profile, char *line, bool *inside, fl_error *error) {
    char *text = trim(line), *equals = strchr(text, '=');
    // NOLINTNEXTLINE(clang-analyzer-security.ArrayBound): trim stops at the terminator
    if (text[0] == '[') {
        *inside = is_heading_of(text, profile->name);
        profile->exists |= *inside;
    } else if (*inside && equals && *trim(equals + 1)) {
        *equals = '\0';
        FL_TRY(fl_strings_add(&profile->settings, trim(text), error));
        return fl_strings_add(&profile->values, trim(equals + 1), error);
    }
    return FL_OK;
}

/* A file that is missing, or that may not be read, has no settings. Any other failure is an error,
 * because ignoring the file could send requests to a different endpoint than the file names. */
static fl_status read_file(fl_profile *profile, const char *variable, const char *name,
                           fl_error *error) {
    const char *given = fl_environment(variable), *home = fl_environment("HOME");
    char path[PATH_MAX];
    if (given && given[0] != '~')
        snprintf(path, sizeof path, "%s", given);
    else
        snprintf(path, sizeof path, "%s%s%s", home ? home : "", given ? given + 1 : "/.aws/",
                 given ? "" : name);
    fl_buffer *bytes = NULL;
    fl_status status = fl_local_read_whole(path, NULL, &bytes, error);
    if (status == FL_ERROR_NOT_FOUND || status == FL_ERROR_PERMISSION || status == FL_ERROR_DATA)
        return FL_OK;
    fl_vector text = {0};
    if (status == FL_OK) {
        fl_vector_add(&text, bytes->data, bytes->size);
        status = fl_vector_check(&text, error);
    }
    bool inside = false;
    for (char *rest = text.data; rest && status == FL_OK;)
        status = take_line(profile, strsep(&rest, "\n"), &inside, error);
    if (status != FL_OK)
        fl_error_prefix(error, "%s", path);
    fl_vector_free(&text);
    fl_buffer_release(bytes);
    return status;
}

fl_status fl_profile_read(fl_profile *profile, const char *given, fl_error *error) {
    const char *name = *given ? given : fl_environment("AWS_PROFILE");
    name = name ? name : fl_environment("AWS_DEFAULT_PROFILE");
    profile->name = name ? name : "default";
    FL_TRY(read_file(profile, "AWS_SHARED_CREDENTIALS_FILE", "credentials", error));
    return read_file(profile, "AWS_CONFIG_FILE", "config", error);
}

void fl_profile_free(fl_profile *profile) {
    fl_strings_free(&profile->settings);
    fl_strings_free(&profile->values);
}

const char *fl_profile_get(const fl_profile *profile, const char *setting) {
    fl_names values = fl_strings_view(&profile->values);
    for (size_t i = 0; i < values.count; i++)
        if (strcasecmp(fl_strings_view(&profile->settings).items[i], setting) == 0)
            return values.items[i];
    return NULL;
}
