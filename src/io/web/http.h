/* Makes one GET request, through the system's libcurl. Connections are kept alive, and are shared
 * by all threads and all stores. Nothing is retried here. */
#pragma once

#include "base/memory.h"
#include "base/text.h"

struct fl_connection;

typedef struct fl_http_header {
    const char *name, *value;
} fl_http_header;

typedef struct fl_request {
    const char *url;
    int64_t patience; /* The request fails if nothing arrives for this many nanoseconds. */

    /* If `data` is set, the range at `offset` is read into it. Otherwise the whole body is read
     * into a new buffer from `budget`. */
    uint8_t *data;
    int64_t offset, length;
    fl_budget *budget;
    /* A whole body is held to the limits on downloads if this is true, and else to a listing's. */
    bool is_download;

    /* The remaining fields are optional. A store sets them to suit its service. */
    const fl_http_header *headers;
    size_t header_count;
    /* If true, "." and ".." stay in the path, and a redirect is returned instead of followed. */
    bool is_exact_url;
    /* An environment variable that may name the certificates to trust. It takes precedence over
     * SSL_CERT_FILE and CURL_CA_BUNDLE. */
    const char *certificates_variable;
    /* The name of a response header whose value is wanted in fl_response.kept_header. */
    const char *header_to_keep;
    /* Sets further libcurl options just before the request is sent. Returns false on failure. */
    bool (*configure)(const void *context, struct fl_connection *connection);
    const void *context;
} fl_request;

typedef struct fl_response {
    long status;
    bool worth_retrying;   /* True if the request failed for a reason that may pass. */
    int64_t object_size;   /* The size of the whole object, or -1 if it is not known. */
    uint32_t version;      /* From ETag or else Last-Modified, or 0 if neither was sent. */
    int64_t retry_after;   /* From Retry-After, in nanoseconds, and at most a minute. */
    fl_label kept_header;  /* Empty if the header was not sent. */
    char error_body[1024]; /* The start of the body, if the status is not a success. */
    fl_buffer *body;       /* The whole body of a success, if asked for. The caller releases it. */
} fl_response;

/* Returns FL_OK if a complete response arrived, whatever its status. */
FL_CHECKED fl_status fl_http_get(const fl_request *request, fl_response *response, fl_error *error);

/* A store joins when it is created, and leaves when it is destroyed. The idle connections are
 * closed when the last store has left. */
void fl_http_join(void);
void fl_http_leave(void);
/* The number of connections that the process's limit on open files leaves room for. */
int64_t fl_http_most_connections(void);

/* Hashes an ETag into a version, which is never 0. Quotes and a leading "W/" are ignored. */
uint32_t fl_version_of_etag(const char *etag);
