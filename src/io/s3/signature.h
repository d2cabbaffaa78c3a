/* Signs a GET request for S3 with AWS's Signature Version 4.
 *
 * libcurl can do this too, but its signature is wrong before version 7.86, and from version 8.14 it
 * refuses to sign a path that it may not normalise. */
#pragma once

#include <time.h>

#include "io/s3/credentials.h"
#include "io/web/http.h"

typedef struct fl_unsigned_request {
    const char *host; /* The value of the Host header. */
    const char *path; /* Percent-encoded, exactly as it is sent. */
    /* Percent-encoded and sorted by name, with "=" after each name. It is NULL if there is none. */
    const char *query;
    const char *region;
    bool requester_pays;
    time_t time;
} fl_unsigned_request;

/* The headers that a signed request must carry. They point into this struct, the request and the
 * credentials. */
typedef struct fl_signed_headers {
    fl_http_header items[6];
    size_t count;
    char date[sizeof "20260131T120000Z"];
    char authorization[640];
} fl_signed_headers;

void fl_s3_sign(const fl_unsigned_request *request, const fl_credentials *credentials,
                fl_signed_headers *out);
