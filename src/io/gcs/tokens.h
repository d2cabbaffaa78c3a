/* Gets access tokens for Google Cloud from the program that fl_set_google_token_helper names.
 *
 * The program runs in a process of its own, so no reader thread needs Python's GIL, and a forked
 * child can renew its token too. All storages share the latest token. */
#pragma once

#include "base/error.h"

typedef struct fl_google_token {
    char authorization[16384]; /* "Bearer TOKEN", or empty if there are no credentials. */
    char project[256];         /* The project to bill, or empty if none is known. */
} fl_google_token;

/* Gives the current token, which is renewed before it expires. Finding no credentials is not an
 * error. */
FL_CHECKED fl_status fl_google_token_get(fl_google_token *out, fl_error *error);

/* Looks for a better token after the server has refused `token`, which may be empty. `has_changed`
 * says whether `token` has been replaced by a different one. */
FL_CHECKED fl_status fl_google_token_replace(fl_google_token *token, bool *has_changed,
                                             fl_error *error);
