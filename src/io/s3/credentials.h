/* Finds AWS credentials: in the environment, in a profile, or from a program that prints them. */
#pragma once

#include "base/error.h"

typedef struct fl_credentials {
    char key[256], secret[256], token[8192]; /* The key is empty if no credentials were found. */
    int64_t renew_at; /* The value of fl_now at which to find them again, before they expire. */
} fl_credentials;

/* `profile` is the name that the user gave, and may be empty. A program's answer is reused until it
 * is due for renewal, unless `afresh` is true. Finding no credentials is not an error. */
FL_CHECKED fl_status fl_credentials_find(const char *profile, bool afresh, fl_credentials *out,
                                         fl_error *error);
