/* Keeps what the store has learnt: its settings, its credentials and the regions of its buckets.
 * The store finds them on first use, and corrects them when a refusal shows them to be wrong. */
#include "base/clock.h"
#include "base/hash.h"
#include "base/threads/fork.h"
#include "io/s3/internal.h"
#include "io/web/refusal.h"

/* A search for credentials takes a second or more, and all of the store's requests wait for it. */
#define FIRST_SEARCH_PAUSE FL_SECOND
#define LONGEST_SEARCH_PAUSE (60 * FL_SECOND)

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

/* The caller holds the lock. */
static fl_status find_settings(fl_s3_store *store, fl_error *error) {
    if (!store->has_settings)
        FL_TRY(fl_s3_settings_find(options_of(store), store->addressing, &store->settings, error));
    store->has_settings = true;
    return FL_OK;
}

/* Settings that are wrong give a hash that no endpoint has, so nothing is found in the cache and
 * the read reports the mistake. */
uint64_t fl_s3_hash_endpoint(fl_store *store) {
    fl_s3_store *self = (fl_s3_store *)store;
    lock_store(self);
    fl_status status = find_settings(self, NULL);
    pthread_mutex_unlock(&self->lock);
    return status == FL_OK ? fl_hash_text(0, self->settings.endpoint) : 0;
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
    memcpy(call->region, store->settings.region, FL_REGION_SIZE);
    for (int i = 0; i < FL_KNOWN_BUCKETS; i++)
        if (store->moved[i].bucket == fl_hash_text(0, path->bucket))
            memcpy(call->region, store->moved[i].region, FL_REGION_SIZE);
    call->credentials.key[0] = call->credentials.token[0] = '\0';
    call->credentials_found_at = 0;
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

fl_status fl_s3_call_prepare(fl_s3_store *store, const fl_s3_path *path, fl_s3_call *call,
                             fl_error *error) {
    lock_store(store);
    fl_status status = fill_call(store, path, call, error);
    pthread_mutex_unlock(&store->lock);
    return status;
}

static bool correct_region(fl_s3_store *store, const fl_s3_path *path, const fl_s3_call *call,
                           const fl_response *response) {
    fl_label named = call->named_region;
    named.text[FL_REGION_SIZE - 1] = '\0';
    if (!*named.text)
        named = fl_refusal_word(response, "<Region>");
    const char *region = named.text;
    if (!fl_s3_is_region(region) || strcmp(region, call->region) == 0)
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

static bool blames_credentials(const fl_response *response) {
    fl_label code = fl_refusal_word(response, "<Code>");
    return strstr(code.text, "Token") || strcmp(code.text, "InvalidAccessKeyId") == 0;
}

/* botocore finds nothing when a machine's metadata service is slow for a moment, as it can be when
 * many ranks start at once. */
static void search_again(fl_s3_store *store) {
    if (fl_now() < store->next_search_at)
        return;
    if (renew_credentials(store, true, NULL) == FL_OK && *store->credentials.key)
        return;
    store->search_pause =
        fl_clamp(2 * store->search_pause, FIRST_SEARCH_PAUSE, LONGEST_SEARCH_PAUSE);
    store->next_search_at = fl_now() + store->search_pause;
}

static bool correct_credentials(fl_s3_store *store, const fl_s3_call *call,
                                const fl_response *response) {
    bool was_signed = *call->credentials.key != '\0';
    bool is_denial = response->status == 401 || response->status == 403;
    if (call->credentials_found_at == 0 || !(was_signed ? blames_credentials(response) : is_denial))
        return false;
    /* Another thread may have been refused first, and have renewed the credentials already. */
    bool is_first = store->credentials_found_at == call->credentials_found_at;
    if (is_first && !was_signed)
        search_again(store);
    else if (is_first && renew_credentials(store, true, NULL) != FL_OK)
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
