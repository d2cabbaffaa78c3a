/* One GET, through the system's libcurl, which is loaded on first use. Connections are kept alive
 * and shared by all threads. */
#pragma once

#include "base/memory.h"
#include "io/s3/credentials.h"

typedef struct fl_request {
    const char *url;
    /* With these it is signed for S3, and a redirect is not followed. */
    const char *region;
    const fl_credentials *credentials; /* without a key: anonymous */
    int64_t patience;                  /* how long nothing may arrive */

    /* A range, into `data`; or without that the whole object, into a buffer from `budget`. */
    uint8_t *data;
    int64_t offset, length;
    fl_budget *budget;
    bool is_download; /* and so within the limits on those */
} fl_request;

typedef struct fl_response {
    long status;
    bool worth_retrying;
    int64_t object_size; /* -1 if it is not known */
    uint32_t version;
    int64_t retry_after;
    char region[32];
    char complaint[1024]; /* the start of the body, if the status is not a success */
    fl_buffer *body;      /* the caller's to release */
} fl_response;

/* FL_OK if a whole answer came, whatever its status. */
FL_CHECKED fl_status fl_http_get(const fl_request *request, fl_response *response, fl_error *error);

/* Idle connections are closed when their last user has left. */
void fl_http_join(void);
void fl_http_leave(void);
/* As many as the limit on open files leaves room for. */
int64_t fl_http_most_connections(void);

/* Never 0. */
uint32_t fl_version_of_etag(const char *etag);
