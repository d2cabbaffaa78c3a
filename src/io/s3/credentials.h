/* Finds AWS credentials: in the environment, in a profile, or from a program that prints them. */
#pragma once

#include "base/error.h"

typedef struct fl_credentials {
    char key[256], secret[256], token[8192]; /* no key: none were found */
    int64_t renew_at;                        /* by fl_now */
} fl_credentials;

/* `profile` may be empty. With `afresh`, nothing that an earlier call found is used. */
FL_CHECKED fl_status fl_credentials_find(const char *profile, bool afresh, fl_credentials *out,
                                         fl_error *error);
