/* Objects in S3 and on the web, as the store's functions of the same names describe. Each request
 * is retried as long as that may help. */
#pragma once

#include <pthread.h>

#include "io/cache/ranges.h"
#include "io/store.h"
#include "io/web/http.h"

enum { FL_REGION_SIZE = 32, FL_KNOWN_BUCKETS = 16 };

typedef struct fl_remote {
    /* The options. An empty string is left to the AWS environment. */
    char endpoint[512], region[FL_REGION_SIZE], profile[128];
    bool anonymous;
    int64_t retries, patience;
    fl_disk_cache cache;

    unsigned generation;
    pthread_mutex_t lock; /* guards the rest, which is found on first use */
    bool settled;
    char found_endpoint[512], found_region[FL_REGION_SIZE];
    fl_credentials credentials;
    int64_t credentials_found_at; /* 0 until they have been */
    struct {
        uint64_t bucket;
        char region[FL_REGION_SIZE];
    } moved[FL_KNOWN_BUCKETS];
    unsigned moves;
} fl_remote;

FL_CHECKED fl_status fl_remote_stat(fl_remote *remote, const char *path, fl_entry *out,
                                    fl_error *error);
FL_CHECKED fl_status fl_remote_read(fl_remote *remote, fl_object object, int64_t offset, void *data,
                                    size_t size, fl_error *error);
FL_CHECKED fl_status fl_remote_read_whole(fl_remote *remote, const char *path, fl_budget *budget,
                                          fl_buffer **out, fl_error *error);

/* `request` says where the body goes. With a `query`, encoded and sorted, it asks the path's
 * bucket. An answer that is no success is an error, but for 416, which says that the range is past
 * the end. */
FL_CHECKED fl_status fl_remote_get(fl_remote *remote, const char *path, const char *query,
                                   fl_request request, fl_response *response, fl_error *error);
