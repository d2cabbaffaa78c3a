/* Reads one profile's settings from the AWS tools' files, ~/.aws/credentials and ~/.aws/config. */
#pragma once

#include "base/text.h"

/* Start from a zeroed profile. */
typedef struct fl_profile {
    const char *name;
    bool exists;                 /* True if either file has a section for the profile. */
    fl_strings settings, values; /* The names of the settings, and their values in that order. */
} fl_profile;

/* Reads the profile named `given`. If `given` is empty, reads the profile that the environment
 * names, or else "default". The caller frees the profile, on failure too. */
FL_CHECKED fl_status fl_profile_read(fl_profile *profile, const char *given, fl_error *error);
void fl_profile_free(fl_profile *profile);
/* Returns the setting's value, or NULL. The credentials file takes precedence over the config. */
const char *fl_profile_get(const fl_profile *profile, const char *setting);
