#include "io/s3/s3.h"

#include <stdio.h>

#include "base/clock.h"
#include "base/environment.h"
#include "base/hash.h"
#include "base/threads/fork.h"
#include "io/path.h"
#include "io/s3/profile.h"

#define LOWER "abcdefghijklmnopqrstuvwxyz0123456789-"
#define LETTERS LOWER "ABCDEFGHIJKLMNOPQRSTUVWXYZ"

/* Names go into the host's, so nothing in them may end it early. */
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

fl_status fl_s3_check_settings(const char *endpoint, const char *region, fl_error *error) {
    if (strpbrk(endpoint, "@?#"))
        return FL_REFUSE(error, "an endpoint cannot hold a password or a query");
    if (*endpoint && strncmp(endpoint, "http://", 7) != 0 && strncmp(endpoint, "https://", 8) != 0)
        return FL_REFUSE(error, "the endpoint must begin with https:// or http://, but is \"%s\"",
                         endpoint);
    if (!is_made_of(region, LETTERS "_"))
        return FL_REFUSE(error, "\"%s\" is not the name of a region", region);
    return FL_OK;
}

static void lock_remote(fl_remote *remote) {
    if (remote->generation != fl_process_generation()) {
        remote->generation = fl_process_generation();
        pthread_mutex_init(&remote->lock, NULL);
        remote->credentials_found_at = 0;
    }
    pthread_mutex_lock(&remote->lock);
}

static fl_status find_setting(const fl_remote *remote, const char *given,
                              const char *const names[3], char *value, size_t size,
                              fl_error *error) {
    const char *found = *given ? given : fl_environment(names[0]);
    found = found ? found : fl_environment(names[1]);
    fl_profile profile = {0};
    fl_status status = found ? FL_OK : fl_profile_read(&profile, remote->profile, error);
    found = found ? found : fl_profile_get(&profile, names[2]);
    snprintf(value, size, "%s", found ? found : "");
    fl_profile_free(&profile);
    return status;
}

static const char *const endpoint_names[] = {"AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL",
                                             "endpoint_url"};

uint64_t fl_s3_hash_endpoint(const fl_remote *remote) {
    char endpoint[sizeof remote->endpoint];
    find_setting(remote, remote->endpoint, endpoint_names, endpoint, sizeof endpoint, NULL);
    return fl_hash_text(0, endpoint);
}

static fl_status settle(fl_remote *remote, fl_error *error) {
    if (remote->settled)
        return FL_OK;
    char *endpoint = remote->found_endpoint, *region = remote->found_region;
    FL_TRY(find_setting(remote, remote->endpoint, endpoint_names, endpoint,
                        sizeof remote->found_endpoint, error));
    FL_TRY(find_setting(remote, remote->region,
                        (const char *[]){"AWS_REGION", "AWS_DEFAULT_REGION", "region"}, region,
                        FL_REGION_SIZE, error));
    FL_TRY(fl_s3_check_settings(endpoint, region, error));
    for (size_t length = strlen(endpoint); length > 0 && endpoint[length - 1] == '/';)
        endpoint[--length] = '\0';
    if (!*region)
        snprintf(region, FL_REGION_SIZE, "us-east-1");
    remote->settled = true;
    return FL_OK;
}

static fl_status renew_credentials(fl_remote *remote, bool afresh, fl_error *error) {
    fl_credentials found;
    FL_TRY(fl_credentials_find(remote->profile, afresh, &found, error));
    if (!*found.key && *remote->credentials.key)
        return FL_FAIL(error, FL_ERROR_PERMISSION, "the AWS credentials can no longer be found");
    remote->credentials = found;
    remote->credentials_found_at = fl_now();
    return FL_OK;
}

static fl_status fill_call(fl_remote *remote, const fl_s3_path *path, fl_s3_call *call,
                           fl_error *error) {
    FL_TRY(settle(remote, error));
    memcpy(call->region, remote->found_region, FL_REGION_SIZE);
    for (int i = 0; i < FL_KNOWN_BUCKETS; i++)
        if (remote->moved[i].bucket == fl_hash_text(0, path->bucket))
            memcpy(call->region, remote->moved[i].region, FL_REGION_SIZE);
    call->credentials.key[0] = '\0';
    if (remote->anonymous || path->anonymous)
        return FL_OK;
    if (remote->credentials_found_at == 0) {
        FL_TRY(renew_credentials(remote, false, error));
    } else if (fl_now() >= remote->credentials.renew_at &&
               renew_credentials(remote, false, NULL) != FL_OK) {
        /* The old ones have a while to run. */
        remote->credentials.renew_at = fl_now() + 10 * FL_SECOND;
    }
    call->credentials = remote->credentials;
    call->credentials_found_at = remote->credentials_found_at;
    return FL_OK;
}

fl_status fl_s3_address(fl_remote *remote, const fl_s3_path *path, const char *query,
                        fl_s3_call *call, fl_error *error) {
    call->url = (fl_vector){0};
    call->credentials_found_at = 0;
    lock_remote(remote);
    fl_status status = fill_call(remote, path, call, error);
    pthread_mutex_unlock(&remote->lock);
    FL_TRY(status);

    const char *domain =
        strncmp(call->region, "cn-", 3) == 0 ? "amazonaws.com.cn" : "amazonaws.com";
    if (*remote->found_endpoint)
        fl_vector_print(&call->url, "%s/%s/", remote->found_endpoint, path->bucket);
    else if (is_made_of(path->bucket, LOWER)) /* with a dot, the certificate would not match */
        fl_vector_print(&call->url, "https://%s.s3.%s.%s/", path->bucket, call->region, domain);
    else
        fl_vector_print(&call->url, "https://s3.%s.%s/%s/", call->region, domain, path->bucket);
    /* libcurl before 8 signs the URL as it stands, so it must be in the canonical form. */
    if (query)
        fl_vector_print(&call->url, "?%s", query);
    else
        fl_url_encode(&call->url, path->key, "-._~/");
    return fl_vector_check(&call->url, error);
}

static fl_label word_in(const fl_response *response, const char *tag) {
    fl_label word = {""};
    const char *start = strstr(response->complaint, tag);
    if (start)
        snprintf(word.text, sizeof word.text, "%.*s", (int)strspn(start + strlen(tag), LETTERS),
                 start + strlen(tag));
    return word;
}

fl_label fl_s3_error_code(const fl_response *response) { return word_in(response, "<Code>"); }

static bool learn_region(fl_remote *remote, const fl_s3_path *path, const fl_s3_call *call,
                         const fl_response *response) {
    fl_label named = word_in(response, "<Region>");
    const char *region = *response->region ? response->region : named.text;
    if (!*region || strlen(region) >= FL_REGION_SIZE || !is_made_of(region, LETTERS) ||
        strcmp(region, call->region) == 0)
        return false;
    uint64_t bucket = fl_hash_text(0, path->bucket);
    unsigned place = 0;
    while (place < FL_KNOWN_BUCKETS && remote->moved[place].bucket != bucket)
        place++;
    if (place == FL_KNOWN_BUCKETS)
        place = remote->moves++ % FL_KNOWN_BUCKETS;
    remote->moved[place].bucket = bucket;
    memcpy(remote->moved[place].region, region, strlen(region) + 1);
    return true;
}

static bool learn_credentials(fl_remote *remote, const fl_s3_call *call,
                              const fl_response *response) {
    fl_label code = fl_s3_error_code(response);
    if (call->credentials_found_at == 0 ||
        !(strstr(code.text, "Token") || strcmp(code.text, "InvalidAccessKeyId") == 0))
        return false;
    /* Another thread may have been refused first. */
    if (remote->credentials_found_at == call->credentials_found_at &&
        renew_credentials(remote, true, NULL) != FL_OK)
        return false;
    return strcmp(remote->credentials.key, call->credentials.key) != 0 ||
           strcmp(remote->credentials.token, call->credentials.token) != 0;
}

bool fl_s3_learn(fl_remote *remote, const fl_s3_path *path, const fl_s3_call *call,
                 const fl_response *response) {
    lock_remote(remote);
    bool learnt =
        learn_region(remote, path, call, response) || learn_credentials(remote, call, response);
    pthread_mutex_unlock(&remote->lock);
    return learnt;
}
