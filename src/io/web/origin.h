/* A URL's origin is its scheme, host and port. Secrets, connections and a host's failures all go by
 * the origin. URLs are parsed by libcurl, so that the origin is where the request really goes. */
#pragma once

#include "base/vector.h"

typedef struct fl_origin {
    bool is_secure;
    long port;
    char host[256]; /* In lower case. */
} fl_origin;

/* Fails with FL_ERROR_DATA unless this is a well-formed http:// or https:// URL. */
FL_CHECKED fl_status fl_origin_of(const char *url, fl_origin *out, fl_error *error);
uint64_t fl_origin_hash(const fl_origin *origin);
/* Whether a secret that is meant for `owner` may be sent to `other`. That is so for the same
 * origin, and for the same host after a move from HTTP's usual port to HTTPS's. */
bool fl_origin_shares_secrets(const fl_origin *owner, const fl_origin *other);

/* Replaces `out` with the absolute URL that a Location header means in a response from `url`. A
 * user and a password in `url` are kept only if the new URL shares its secrets. */
FL_CHECKED fl_status fl_url_follow(const char *url, const char *location, fl_vector *out,
                                   fl_error *error);
