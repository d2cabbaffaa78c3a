/* Finds the Hub's address and the user's token where huggingface_hub does. Both are looked up for
 * each request, so a token that `hf auth login` has just saved is used at once. */
#pragma once

#include "base/vector.h"

/* Adds the Hub's URL, which has no final slash, to `url`. */
void fl_hub_add_endpoint(fl_vector *url);

typedef struct fl_hub_authorization {
    char text[8192]; /* "Bearer TOKEN", or empty if the user has no token. */
} fl_hub_authorization;

FL_CHECKED fl_status fl_hub_authorization_find(fl_hub_authorization *out, fl_error *error);
