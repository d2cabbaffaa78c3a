#include "io/s3/profile.h"

#include "base/environment.h"
#include "io/local/local.h"
#include "io/s3/home_path.h"

/* ---- Finding a section */

/* Whether `word` is one word that a shell would read as `name`, once its quotes are removed. */
static bool is_word_for(const char *word, const char *name) {
    char quote = '\0';
    for (; *word && (quote || !strchr(" \t", *word)); word++) {
        if (quote ? *word == quote : *word == '"' || *word == '\'') {
            quote = (char)(quote ? '\0' : *word);
            continue;
        }
        word += *word == '\\' && word[1] && (!quote || (quote == '"' && strchr("\"\\", word[1])));
        if (*word != *name++)
            return false;
    }
    return !quote && !*name && !word[strspn(word, " \t")];
}

/* Whether the heading is `kind` followed by the name, as in [profile "my team"]. */
static bool is_heading_of_kind(const char *heading, const char *kind, const char *name) {
    const char *space = strpbrk(heading, " \t");
    return strncmp(heading, kind, strlen(kind)) == 0 && space &&
           is_word_for(space + strspn(space, " \t"), name);
}

typedef bool heading_rule(const char *heading, const char *name);

static bool names_profile_in_config(const char *heading, const char *name) {
    return is_heading_of_kind(heading, "profile", name) ||
           (strcmp(heading, "default") == 0 && strcmp(name, "default") == 0);
}

static bool names_profile_in_credentials(const char *heading, const char *name) {
    return strcmp(heading, name) == 0;
}

static bool names_services(const char *heading, const char *name) {
    return is_heading_of_kind(heading, "services", name);
}

/* Either file's form of heading, with any spaces around the name. */
static bool names_profile_loosely(const char *heading, const char *name) {
    heading += strspn(heading, " \t");
    if (strncmp(heading, "profile ", 8) == 0)
        heading += 8 + strspn(heading + 8, " \t");
    size_t length = strlen(name);
    return strncmp(heading, name, length) == 0 &&
           !heading[length + strspn(heading + length, " \t")];
}

/* Sets `*out` to the settings of the last section that the rule accepts, if there is any. */
static fl_status find_section(fl_profile_file file, heading_rule *rule, const char *name,
                              json_t **out, fl_error *error) {
    const char *found = NULL;
    for (void *at = json_object_iter(file.sections); at;
         at = json_object_iter_next(file.sections, at))
        if (rule(json_object_iter_key(at), name))
            found = json_object_iter_key(at);
    if (!found)
        return FL_OK;
    *out = json_object();
    fl_status status =
        *out ? fl_ini_take_section(file.sections, found, *out, error) : FL_OUT_OF_MEMORY(error);
    if (status != FL_OK)
        fl_error_prefix(error, "%s", file.path);
    return status;
}

fl_status fl_profile_select(fl_profile *profile, const char *name, fl_profile_file config,
                            fl_profile_file credentials, fl_error *error) {
    profile->name = name;
    FL_TRY(find_section(config, names_profile_in_config, name, &profile->config, error));
    FL_TRY(find_section(credentials, names_profile_in_credentials, name, &profile->credentials,
                        error));
    /* Where botocore would find no such profile, the headings that release 0.1.0 took still work.
     */
    if (!profile->config && !profile->credentials && strcmp(name, "default") != 0) {
        FL_TRY(find_section(config, names_profile_loosely, name, &profile->config, error));
        FL_TRY(
            find_section(credentials, names_profile_loosely, name, &profile->credentials, error));
        profile->is_missing = !profile->config && !profile->credentials;
    }
    const char *services = fl_profile_get(profile, "services");
    return services ? find_section(config, names_services, services, &profile->services, error)
                    : FL_OK;
}

/* ---- Reading the files */

/* A file that is missing, or that may not be read, has no sections. Any other failure is an error,
 * because ignoring the file could send requests to a different endpoint than the file names. */
static fl_status read_file(const char *variable, const char *usual_path, fl_vector *path,
                           fl_profile_file *file, fl_error *error) {
    const char *given = getenv(variable);
    fl_home_path_expand(path, given ? given : usual_path);
    FL_TRY(fl_vector_check(path, error));
    file->path = path->size > 0 ? path->data : "";
    fl_buffer *bytes = NULL;
    fl_status status = fl_local_read_whole(file->path, NULL, &bytes, error);
    if (status == FL_ERROR_NOT_FOUND || status == FL_ERROR_PERMISSION || status == FL_ERROR_DATA)
        return FL_OK;
    if (status == FL_OK)
        status = fl_ini_parse((fl_bytes){bytes->data, bytes->size}, &file->sections, error);
    if (status != FL_OK)
        fl_error_prefix(error, "%s", file->path);
    fl_buffer_release(bytes);
    return status;
}

fl_status fl_profile_read(fl_profile *profile, const char *given, fl_error *error) {
    const char *name = *given ? given : fl_environment("AWS_DEFAULT_PROFILE");
    name = name ? name : fl_environment("AWS_PROFILE");
    fl_vector config_path = {0}, credentials_path = {0};
    fl_profile_file config = {0}, credentials = {0};
    fl_status status = read_file("AWS_CONFIG_FILE", "~/.aws/config", &config_path, &config, error);
    if (status == FL_OK)
        status = read_file("AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials", &credentials_path,
                           &credentials, error);
    if (status == FL_OK)
        status = fl_profile_select(profile, name ? name : "default", config, credentials, error);
    json_decref(config.sections);
    json_decref(credentials.sections);
    fl_vector_free(&config_path);
    fl_vector_free(&credentials_path);
    return status;
}

void fl_profile_free(fl_profile *profile) {
    json_decref(profile->config);
    json_decref(profile->credentials);
    json_decref(profile->services);
}

/* ---- Looking up a setting */

const char *fl_setting_in(const json_t *settings, const char *setting) {
    const char *value = json_string_value(json_object_get(settings, setting));
    return value && *value ? value : NULL;
}

static const json_t *file_with(const fl_profile *profile, const char *setting) {
    return json_object_get(profile->credentials, setting) ? profile->credentials : profile->config;
}

const char *fl_profile_get(const fl_profile *profile, const char *setting) {
    return fl_setting_in(file_with(profile, setting), setting);
}

const char *fl_profile_get_s3(const fl_profile *profile, const char *setting) {
    return fl_setting_in(json_object_get(file_with(profile, "s3"), "s3"), setting);
}
