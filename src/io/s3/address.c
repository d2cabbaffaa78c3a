/* Decides where an S3 request goes and whose it is: the endpoint, the region and the credentials.
 * The store finds them on first use, and corrects them when a refusal shows them to be wrong. */
#include <stdio.h>

#include "base/clock.h"
#include "base/environment.h"
#include "base/hash.h"
#include "base/threads/fork.h"
#include "io/s3/internal.h"
#include "io/s3/profile.h"
#include "io/url.h"
#include "io/web/refusal.h"

#define LOWER "abcdefghijklmnopqrstuvwxyz0123456789-"
#define LETTERS LOWER "ABCDEFGHIJKLMNOPQRSTUVWXYZ"

enum { PROFILE_SIZE = 128 };

/* A bucket or a region becomes part of a host name, so it must hold nothing that ends one early. */
static bool is_made_of(const char *text, const char *letters) {
    return strspn(text, letters) == strlen(text);
}

fl_status fl_s3_parse(const char *path, fl_s3_path *out, fl_error *error) {
    static const char anonymous[] = "anonymous@";
    const char *bucket = strstr(path, "://") + 3;
    out->anonymous = strncmp(bucket, anonymous, sizeof anonymous - 1) == 0;
    bucket += out->anonymous ? sizeof anonymous - 1 : 0;
    size_t length = strcspn(bucket, "/");
    snprintf(out->bucket, sizeof out->bucket, "%.*s", (int)length, bucket);
    out->key = bucket + length + (bucket[length] == '/');
    if (strpbrk(out->bucket, ":@"))
        return FL_REFUSE(error,
                         "keys cannot be part of an S3 path; put them in AWS_ACCESS_KEY_ID and "
                         "AWS_SECRET_ACCESS_KEY, or in a profile");
    if (length == 0 || length >= sizeof out->bucket || !is_made_of(out->bucket, LETTERS "._"))
        return FL_REFUSE(error, "\"%s\" is not the name of a bucket", out->bucket);
    return FL_OK;
}

static fl_status check_settings(const char *endpoint, const char *region, fl_error *error) {
    if (strpbrk(endpoint, "@?#"))
        return FL_REFUSE(error, "an endpoint cannot hold a password or a query");
    if (*endpoint && strncmp(endpoint, "http://", 7) != 0 && strncmp(endpoint, "https://", 8) != 0)
        return FL_REFUSE(error, "the endpoint must begin with https:// or http://, but is \"%s\"",
                         endpoint);
    if (!is_made_of(region, LETTERS "_"))
        return FL_REFUSE(error, "\"%s\" is not the name of a region", region);
    return FL_OK;
}

static fl_status check_length(const char *name, const char *value, size_t size, fl_error *error) {
    if (strlen(value) >= size)
        return FL_REFUSE(error, "%s may have at most %zu bytes", name, size - 1);
    return FL_OK;
}

fl_status fl_s3_check_options(const fl_storage_options *options, fl_error *error) {
    FL_TRY(check_length("endpoint", options->endpoint, FL_ENDPOINT_SIZE, error));
    FL_TRY(check_length("region", options->region, FL_REGION_SIZE, error));
    FL_TRY(check_length("profile", options->profile, PROFILE_SIZE, error));
    return check_settings(options->endpoint, options->region, error);
}

static const fl_storage_options *options_of(const fl_s3_store *store) {
    return store->http.base.options;
}

/* A forked child may have inherited the lock while it was held, and the credentials half written.
 * The child therefore makes a new lock, and finds the credentials again. */
static void lock_store(fl_s3_store *store) {
    if (store->generation != fl_process_generation()) {
        store->generation = fl_process_generation();
        pthread_mutex_init(&store->lock, NULL);
        store->credentials_found_at = 0;
    }
    pthread_mutex_lock(&store->lock);
}

/* Takes the first that is set of: `given`, the environment variables names[0] and names[1], and the
 * profile's setting names[2]. */
static fl_status find_setting(const fl_storage_options *options, const char *given,
                              const char *const names[3], char *value, size_t size,
                              fl_error *error) {
    const char *found = *given ? given : fl_environment(names[0]);
    found = found ? found : fl_environment(names[1]);
    fl_profile profile = {0};
    fl_status status = found ? FL_OK : fl_profile_read(&profile, options->profile, error);
    found = found ? found : fl_profile_get(&profile, names[2]);
    snprintf(value, size, "%s", found ? found : "");
    fl_profile_free(&profile);
    return status;
}

static const char *const endpoint_names[] = {"AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL",
                                             "endpoint_url"};

uint64_t fl_s3_hash_endpoint(fl_store *store) {
    char endpoint[FL_ENDPOINT_SIZE];
    find_setting(store->options, store->options->endpoint, endpoint_names, endpoint,
                 sizeof endpoint, NULL);
    return fl_hash_text(0, endpoint);
}

/* The caller holds the lock. */
static fl_status find_settings(fl_s3_store *store, fl_error *error) {
    if (store->has_settings)
        return FL_OK;
    const fl_storage_options *options = options_of(store);
    char *endpoint = store->endpoint, *region = store->region;
    FL_TRY(find_setting(options, options->endpoint, endpoint_names, endpoint, FL_ENDPOINT_SIZE,
                        error));
    FL_TRY(find_setting(options, options->region,
                        (const char *[]){"AWS_REGION", "AWS_DEFAULT_REGION", "region"}, region,
                        FL_REGION_SIZE, error));
    FL_TRY(check_settings(endpoint, region, error));
    for (size_t length = strlen(endpoint); length > 0 && endpoint[length - 1] == '/';)
        endpoint[--length] = '\0';
    if (!*region)
        snprintf(region, FL_REGION_SIZE, "us-east-1");
    store->has_settings = true;
    return FL_OK;
}

/* The caller holds the lock. */
static fl_status renew_credentials(fl_s3_store *store, bool afresh, fl_error *error) {
    fl_credentials found;
    FL_TRY(fl_credentials_find(options_of(store)->profile, afresh, &found, error));
    if (!*found.key && *store->credentials.key)
        return FL_FAIL(error, FL_ERROR_PERMISSION, "the AWS credentials can no longer be found");
    store->credentials = found;
    store->credentials_found_at = fl_now();
    return FL_OK;
}

/* Sets the call's region and credentials. The caller holds the lock. */
static fl_status fill_call(fl_s3_store *store, const fl_s3_path *path, fl_s3_call *call,
                           fl_error *error) {
    FL_TRY(find_settings(store, error));
    memcpy(call->region, store->region, FL_REGION_SIZE);
    for (int i = 0; i < FL_KNOWN_BUCKETS; i++)
        if (store->moved[i].bucket == fl_hash_text(0, path->bucket))
            memcpy(call->region, store->moved[i].region, FL_REGION_SIZE);
    call->credentials.key[0] = call->credentials.token[0] = '\0';
    if (options_of(store)->anonymous || path->anonymous)
        return FL_OK;
    if (store->credentials_found_at == 0) {
        FL_TRY(renew_credentials(store, false, error));
    } else if (fl_now() >= store->credentials.renew_at &&
               renew_credentials(store, false, NULL) != FL_OK) {
        /* Renewal begins before expiry, so the old credentials serve until the next attempt. */
        store->credentials.renew_at = fl_now() + 10 * FL_SECOND;
    }
    call->credentials = store->credentials;
    call->credentials_found_at = store->credentials_found_at;
    return FL_OK;
}

fl_status fl_s3_address(fl_s3_store *store, const fl_s3_path *path, const char *query,
                        fl_s3_call *call, fl_error *error) {
    call->url = (fl_vector){0};
    call->credentials_found_at = 0;
    call->requester_pays = store->requester_pays;
    lock_store(store);
    fl_status status = fill_call(store, path, call, error);
    pthread_mutex_unlock(&store->lock);
    FL_TRY(status);

    const char *domain =
        strncmp(call->region, "cn-", 3) == 0 ? "amazonaws.com.cn" : "amazonaws.com";
    /* On AWS the bucket goes in the host name if it is a plain lower-case label. With a dot in it,
     * the certificate would not match. */
    const char *host = *store->endpoint ? strstr(store->endpoint, "://") + 3 : NULL;
    bool fits_in_host = is_made_of(path->bucket, LOWER) && store->addressing != FL_S3_PATH;
    if (host && fits_in_host && store->addressing == FL_S3_VIRTUAL)
        fl_vector_print(&call->url, "%.*s%s.%s/", (int)(host - store->endpoint), store->endpoint,
                        path->bucket, host);
    else if (host)
        fl_vector_print(&call->url, "%s/%s/", store->endpoint, path->bucket);
    else if (fits_in_host)
        fl_vector_print(&call->url, "https://%s.s3.%s.%s/", path->bucket, call->region, domain);
    else
        fl_vector_print(&call->url, "https://s3.%s.%s/%s/", call->region, domain, path->bucket);
    /* libcurl before version 8 signs the URL as it stands, so the URL must be in canonical form. */
    if (query)
        fl_vector_print(&call->url, "?%s", query);
    else
        fl_url_encode(&call->url, path->key, "-._~/");
    return fl_vector_check(&call->url, error);
}

static bool correct_region(fl_s3_store *store, const fl_s3_path *path, const fl_s3_call *call,
                           const fl_response *response) {
    fl_label named = response->kept_header;
    named.text[FL_REGION_SIZE - 1] = '\0';
    if (!*named.text)
        named = fl_refusal_word(response, "<Region>");
    const char *region = named.text;
    if (!*region || strlen(region) >= FL_REGION_SIZE || !is_made_of(region, LETTERS) ||
        strcmp(region, call->region) == 0)
        return false;
    uint64_t bucket = fl_hash_text(0, path->bucket);
    unsigned place = 0;
    while (place < FL_KNOWN_BUCKETS && store->moved[place].bucket != bucket)
        place++;
    if (place == FL_KNOWN_BUCKETS)
        place = store->moves++ % FL_KNOWN_BUCKETS;
    store->moved[place].bucket = bucket;
    memcpy(store->moved[place].region, region, strlen(region) + 1);
    return true;
}

static bool correct_credentials(fl_s3_store *store, const fl_s3_call *call,
                                const fl_response *response) {
    fl_label code = fl_refusal_word(response, "<Code>");
    if (call->credentials_found_at == 0 ||
        !(strstr(code.text, "Token") || strcmp(code.text, "InvalidAccessKeyId") == 0))
        return false;
    /* Another thread may have been refused first, and have renewed the credentials already. */
    if (store->credentials_found_at == call->credentials_found_at &&
        renew_credentials(store, true, NULL) != FL_OK)
        return false;
    return strcmp(store->credentials.key, call->credentials.key) != 0 ||
           strcmp(store->credentials.token, call->credentials.token) != 0;
}

bool fl_s3_correct(fl_s3_store *store, const fl_s3_path *path, const fl_s3_call *call,
                   const fl_response *response) {
    lock_store(store);
    bool changed =
        correct_region(store, path, call, response) || correct_credentials(store, call, response);
    pthread_mutex_unlock(&store->lock);
    return changed;
}
