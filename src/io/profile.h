/* A profile in the AWS tools' two files, ~/.aws/credentials and ~/.aws/config. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* The environment variable, or NULL if it is unset or empty. */
const char *fl_environment(const char *name);

/* `given`, or else the one that the environment names, or else "default". */
const char *fl_profile_name(const char *given);
bool fl_profile_exists(const char *profile);
/* False if the profile has no such setting, or it does not fit. */
bool fl_profile_get(const char *profile, const char *setting, char *value, size_t size);
