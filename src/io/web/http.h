/* Makes one GET request through the system's libcurl, and follows its redirects. Connections are
 * kept alive, and are shared by all threads and all stores. Only links are retried here. */
#pragma once

#include "base/memory.h"
#include "base/text.h"
#include "io/web/origin.h"

struct fl_links;

typedef struct fl_http_header {
    const char *name, *value;
} fl_http_header;

/* A response header that the caller wants to read, such as Link. */
typedef struct fl_wanted_header {
    const char *name;
    /* Its data is NULL if the last response lacked the header. A repeated header's values are
     * joined with ", ". The caller zeroes the vector at first, and frees it on failure too. */
    fl_vector value;
} fl_wanted_header;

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

    /* These may be secrets. A redirect to another scheme, host or port is followed without them. */
    const fl_http_header *headers;
    size_t header_count;
    fl_wanted_header *wanted_headers;
    size_t wanted_header_count;
    /* If true, "." and ".." stay in the path, and a redirect is returned instead of followed. */
    bool is_exact_url;
    /* If true, the request is a HEAD. It must have no `data`, and a success has an empty body. */
    bool is_head;
    /* If true, a whole body is decoded as its Content-Encoding says. */
    bool decodes_content;
    /* If this is set, the URL is a link that may well be dead, and is retried as links.h says. */
    struct fl_links *links;
    /* If true, an answer that only drips counts as a stall. */
    bool refuses_drip;
    /* The certificates to trust are in the first file that is named: by the environment variable
     * `certificates_variable`, by `certificates`, by CURL_CA_BUNDLE, or by SSL_CERT_FILE. */
    const char *certificates_variable, *certificates;
} fl_request;

typedef struct fl_response {
    long status;
    bool worth_retrying;   /* True if the request failed for a reason that may pass. */
    bool is_unreachable;   /* True if it failed because of the server or of the way there. */
    bool is_gzipped;       /* A store sets this if its service keeps the object compressed. */
    int64_t object_size;   /* The size of the whole object, or -1 if it is not known. */
    uint32_t version;      /* From ETag or else Last-Modified, or 0 if neither was sent. */
    int64_t retry_after;   /* From Retry-After, in nanoseconds, and at most a minute. */
    char error_body[1024]; /* The start of the body, if the status is not a success. */
    fl_buffer *body;       /* The whole body of a success, if asked for. The caller releases it. */
    /* The last server that was asked, if a redirect led to another. Otherwise its host is empty. */
    fl_origin redirected_to;
} fl_response;

/* Returns FL_OK if a complete response arrived, whatever its status. But a success that does not
 * hold what was asked for, such as a 202 or a part of the object, fails with FL_ERROR_DATA. */
FL_CHECKED fl_status fl_http_get(const fl_request *request, fl_response *response, fl_error *error);

/* Whether the text can be sent as a header's value. A line break would begin another header. */
bool fl_is_header_value(const char *text);

/* A store joins when it is created, and leaves when it is destroyed. The idle connections are
 * closed when the last store has left. */
void fl_http_join(void);
void fl_http_leave(void);
/* The number of connections that the process's limit on open files leaves room for. */
int64_t fl_http_most_connections(void);

/* Hashes an ETag into a version, which is never 0. Quotes and a leading "W/" are ignored. */
uint32_t fl_version_of_etag(const char *etag);
