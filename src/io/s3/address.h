/* Takes an s3:// path apart, and builds the URL that botocore would use for the path. */
#pragma once

#include "base/vector.h"
#include "io/s3/settings.h"

/* The parts of s3://[anonymous@]bucket/key. */
typedef struct fl_s3_path {
    char bucket[256];
    const char *key; /* Points into the path that was parsed. */
    bool anonymous;
} fl_s3_path;

FL_CHECKED fl_status fl_s3_parse(const char *path, fl_s3_path *out, fl_error *error);

/* A URL, and those of its parts that a signature covers. Start from a zeroed URL. */
typedef struct fl_s3_url {
    fl_vector whole;
    fl_vector host; /* The value of the Host header, which has no default port. */
    fl_vector path; /* Percent-encoded. */
} fl_s3_url;

/* Builds the URL of the path's object, or that of its bucket if there is a `query`. `region` is the
 * bucket's, which may differ from that of the settings. The caller frees the URL, on failure too.
 */
FL_CHECKED fl_status fl_s3_url_build(const fl_s3_settings *settings, const char *region,
                                     const fl_s3_path *path, const char *query, fl_s3_url *url,
                                     fl_error *error);
void fl_s3_url_free(fl_s3_url *url);
