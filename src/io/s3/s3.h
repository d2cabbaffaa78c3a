/* What is particular to S3: where a request goes, whose it is, and listings. */
#pragma once

#include "base/vector.h"
#include "io/web/remote.h"

typedef struct fl_s3_path {
    char bucket[256];
    const char *key;
    bool anonymous;
} fl_s3_path;

FL_CHECKED fl_status fl_s3_parse(const char *path, fl_s3_path *out, fl_error *error);
FL_CHECKED fl_status fl_s3_check_settings(const char *endpoint, const char *region,
                                          fl_error *error);

uint64_t fl_s3_hash_endpoint(const fl_remote *remote);

typedef struct fl_s3_call {
    fl_vector url;
    char region[FL_REGION_SIZE];
    fl_credentials credentials;
    int64_t credentials_found_at;
} fl_s3_call;

/* The caller frees the URL, on failure too. */
FL_CHECKED fl_status fl_s3_address(fl_remote *remote, const fl_s3_path *path, const char *query,
                                   fl_s3_call *call, fl_error *error);
/* The error code in an answer's body, or "". */
fl_label fl_s3_error_code(const fl_response *response);
/* Learns from a refusal: the bucket's region, or that the credentials have gone stale. True if the
 * same call is worth making again at once. */
bool fl_s3_learn(fl_remote *remote, const fl_s3_path *path, const fl_s3_call *call,
                 const fl_response *response);

/* Without a lister, only checks that there is something in the folder. */
FL_CHECKED fl_status fl_s3_list(fl_remote *remote, const char *folder, const fl_lister *lister,
                                fl_error *error);
