/* What the files of the S3 store share: its state, and the functions of address.c, which decide
 * where a request goes and with which credentials. */
#pragma once

#include <pthread.h>

#include "io/s3/credentials.h"
#include "io/web/http_store.h"

enum { FL_ENDPOINT_SIZE = 512, FL_REGION_SIZE = 32, FL_KNOWN_BUCKETS = 16 };

/* Whether a bucket is named in the URL's path or in its host name. */
typedef enum fl_s3_addressing { FL_S3_AUTO, FL_S3_PATH, FL_S3_VIRTUAL } fl_s3_addressing;

typedef struct fl_s3_store {
    fl_http_store http;
    fl_s3_addressing addressing;
    bool requester_pays;

    unsigned generation;  /* Of the process that initialised the lock; see base/threads/fork.h. */
    pthread_mutex_t lock; /* Guards the fields below, which are filled in on first use. */
    bool has_settings;    /* Once this is true, `endpoint` and `region` never change. */
    char endpoint[FL_ENDPOINT_SIZE]; /* Empty for AWS itself. */
    char region[FL_REGION_SIZE];
    fl_credentials credentials;
    int64_t credentials_found_at; /* 0 until the credentials have been looked for. */
    /* The buckets that turned out to lie in another region. The oldest entry is replaced first. */
    struct {
        uint64_t bucket; /* A hash of the name. */
        char region[FL_REGION_SIZE];
    } moved[FL_KNOWN_BUCKETS];
    unsigned moves;
} fl_s3_store;

/* The parts of s3://[anonymous@]bucket/key. */
typedef struct fl_s3_path {
    char bucket[256];
    const char *key; /* Points into the path that was parsed. */
    bool anonymous;
} fl_s3_path;

FL_CHECKED fl_status fl_s3_parse(const char *path, fl_s3_path *out, fl_error *error);
/* Checks the endpoint, the region and the profile that the user gave. */
FL_CHECKED fl_status fl_s3_check_options(const fl_storage_options *options, fl_error *error);
/* Hashes the endpoint that the options, the environment or the profile name at this moment. */
uint64_t fl_s3_hash_endpoint(fl_store *store);

/* Everything needed to send one request. It is a copy, so that no lock is held while sending. */
typedef struct fl_s3_call {
    fl_vector url;
    char region[FL_REGION_SIZE];
    bool requester_pays;
    fl_credentials credentials;   /* The key is empty in an anonymous call. */
    int64_t credentials_found_at; /* 0 if the user asked for an anonymous call. */
} fl_s3_call;

/* Prepares a call for the path's object, or for its bucket if there is a `query`. The query must be
 * encoded and sorted. The caller frees call->url, on failure too. */
FL_CHECKED fl_status fl_s3_address(fl_s3_store *store, const fl_s3_path *path, const char *query,
                                   fl_s3_call *call, fl_error *error);
/* Corrects the store after a refusal that names the bucket's region, or that says the credentials
 * are stale. Returns true if something changed, so that a new call is worth making at once. */
bool fl_s3_correct(fl_s3_store *store, const fl_s3_path *path, const fl_s3_call *call,
                   const fl_response *response);
