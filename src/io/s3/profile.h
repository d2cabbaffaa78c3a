/* Reads one profile from the AWS tools' files, ~/.aws/config and ~/.aws/credentials, by botocore's
 * rules. */
#pragma once

#include "io/s3/ini.h"

/* The settings are objects as ini.h describes them. Start from a zeroed profile. */
typedef struct fl_profile {
    const char *name;
    bool is_missing; /* True if the profile was asked for by name, and neither file has it. */
    json_t *config, *credentials; /* What each file says of the profile. */
    json_t *services;             /* The [services NAME] section that the profile names. */
} fl_profile;

/* Reads the profile named `given`. If `given` is empty, reads the profile that the environment
 * names, or else "default". The caller frees the profile, on failure too. */
FL_CHECKED fl_status fl_profile_read(fl_profile *profile, const char *given, fl_error *error);
void fl_profile_free(fl_profile *profile);

/* These return a setting's value, or NULL if the setting is absent or empty. */

/* The credentials file takes precedence over the config file. */
const char *fl_profile_get(const fl_profile *profile, const char *setting);
/* Looks among the settings that are nested under the profile's "s3 =". */
const char *fl_profile_get_s3(const fl_profile *profile, const char *setting);
/* Looks in one object of settings, which may be NULL. */
const char *fl_setting_in(const json_t *settings, const char *setting);

/* The part of fl_profile_read that follows the parsing of the files. It is exposed for the fuzzer.
 */
typedef struct fl_profile_file {
    const char *path; /* For messages. */
    json_t *sections;
} fl_profile_file;

FL_CHECKED fl_status fl_profile_select(fl_profile *profile, const char *name,
                                       fl_profile_file config, fl_profile_file credentials,
                                       fl_error *error);
