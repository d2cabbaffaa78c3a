/* A profile in the AWS tools' two files, ~/.aws/credentials and ~/.aws/config. */
#pragma once

#include "base/text.h"

/* Start from a zeroed one. */
typedef struct fl_profile {
    const char *name;
    bool exists;
    fl_strings settings, values;
} fl_profile;

/* That which is `given`, or else the one that the environment names, or else "default". It must be
 * freed on failure too. */
FL_CHECKED fl_status fl_profile_read(fl_profile *profile, const char *given, fl_error *error);
void fl_profile_free(fl_profile *profile);
/* NULL if it has no such setting. */
const char *fl_profile_get(const fl_profile *profile, const char *setting);
