/* The state of the S3 store, and the functions of calls.c, which decide from that state where a
 * request goes and with which credentials. */
#pragma once

#include <pthread.h>

#include "io/s3/address.h"
#include "io/s3/credentials.h"
#include "io/web/http_store.h"

enum { FL_KNOWN_BUCKETS = 16 };

typedef struct fl_s3_store {
    fl_http_store http;
    fl_s3_addressing addressing; /* As the user gave it. The profile may settle FL_S3_AUTO. */
    bool requester_pays;

    unsigned generation;  /* Of the process that initialised the lock; see base/threads/fork.h. */
    pthread_mutex_t lock; /* Guards the fields below, which are filled in on first use. */
    bool has_settings;    /* Once this is true, `settings` never changes and needs no lock. */
    fl_s3_settings settings;
    fl_credentials credentials;
    int64_t credentials_found_at; /* 0 until the credentials have been looked for. */
    /* While there are no credentials, a refusal starts a new search, but not before
     * `next_search_at`. Each search that finds nothing doubles the pause. */
    int64_t next_search_at, search_pause;
    /* The buckets that turned out to lie in another region. The oldest entry is replaced first. */
    struct {
        uint64_t bucket; /* A hash of the name. */
        char region[FL_REGION_SIZE];
    } moved[FL_KNOWN_BUCKETS];
    unsigned moves;
} fl_s3_store;

/* The class's hash_server. */
uint64_t fl_s3_hash_endpoint(fl_store *store);

/* What a request takes from the store's state. It is a copy, so that no lock is held while the
 * request is sent. */
typedef struct fl_s3_call {
    char region[FL_REGION_SIZE];
    fl_credentials credentials;   /* The key is empty in an anonymous call. */
    int64_t credentials_found_at; /* 0 if the user asked for an anonymous call. */
    fl_label named_region;        /* The region that the response's headers name, or "". */
} fl_s3_call;

/* Prepares a call for the path's bucket. After a success, the store has its settings. */
FL_CHECKED fl_status fl_s3_call_prepare(fl_s3_store *store, const fl_s3_path *path,
                                        fl_s3_call *call, fl_error *error);
/* Corrects the store after a refusal that names the bucket's region, or that suggests that the
 * credentials are stale or missing. Returns true if something changed, so that a new call is worth
 * making at once. */
bool fl_s3_correct(fl_s3_store *store, const fl_s3_path *path, const fl_s3_call *call,
                   const fl_response *response);
