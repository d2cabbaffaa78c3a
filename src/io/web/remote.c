#include "io/web/remote.h"

#include "base/clock.h"
#include "base/hash.h"
#include "base/input_limits.h"
#include "base/numbers.h"
#include "base/threads/cancel_scope.h"
#include "io/path.h"
#include "io/s3/s3.h"

#define FIRST_PAUSE (25 * FL_MILLISECOND)
#define LONGEST_PAUSE (20 * FL_SECOND)

/* A new region and new credentials, and both again in case they change meanwhile. */
enum { MOST_LESSONS = 4 };

/* The body is never quoted: S3's can repeat the request's keys. */
static fl_status explain_refusal(fl_response *response, bool is_anonymous_s3, fl_error *error) {
    long status = response->status;
    fl_label code = fl_s3_error_code(response);
    response->worth_retrying = status == 408 || status == 429 || (status >= 500 && status != 501) ||
                               strcmp(code.text, "RequestTimeout") == 0;
    fl_status kind =
        response->worth_retrying || strstr(code.text, "Token") ? FL_ERROR_IO : FL_ERROR_DATA;
    if (status == 404 || status == 410)
        kind = FL_ERROR_NOT_FOUND;
    else if (status == 401 || status == 403)
        kind = FL_ERROR_PERMISSION;
    return FL_FAIL(error, kind, "the server answered %ld%s%s%s", status, *code.text ? " " : "",
                   code.text,
                   kind == FL_ERROR_PERMISSION && is_anonymous_s3
                       ? "; the request was anonymous, since no AWS credentials were used"
                       : "");
}

static bool is_refusal(const fl_response *response) {
    return response->status / 100 != 2 && response->status != 416;
}

static fl_status get_from_web(const char *path, fl_request request, fl_response *response,
                              fl_error *error) {
    fl_vector url = {0};
    fl_url_encode(&url, path, "!#$%&'()*+,-./:;=?@[]_~");
    request.url = url.data;
    fl_status status = fl_vector_check(&url, error);
    if (status == FL_OK)
        status = fl_http_get(&request, response, error);
    fl_vector_free(&url);
    return status == FL_OK && is_refusal(response) ? explain_refusal(response, false, error)
                                                   : status;
}

static fl_status get_from_s3(fl_remote *remote, const char *path, const char *query,
                             fl_request request, fl_response *response, fl_error *error) {
    fl_s3_path parsed;
    FL_TRY(fl_s3_parse(path, &parsed, error));
    for (int lessons = 0;; lessons++) {
        fl_s3_call call;
        fl_status status = fl_s3_address(remote, &parsed, query, &call, error);
        request.url = call.url.data;
        request.region = call.region;
        request.credentials = &call.credentials;
        if (status == FL_OK)
            status = fl_http_get(&request, response, error);
        fl_vector_free(&call.url);
        if (status != FL_OK || !is_refusal(response))
            return status;
        if (lessons == MOST_LESSONS || !fl_s3_learn(remote, &parsed, &call, response))
            return explain_refusal(response, !*call.credentials.key, error);
    }
}

fl_status fl_remote_get(fl_remote *remote, const char *path, const char *query, fl_request request,
                        fl_response *response, fl_error *error) {
    request.patience = remote->patience;
    /* Ranks that failed together must not try again together. */
    fl_random jitter = {fl_hash_text((uint64_t)fl_now(), path)};
    int64_t pause = FIRST_PAUSE;
    for (int64_t tries = 1;; tries++, pause = fl_min(2 * pause, LONGEST_PAUSE)) {
        *response = (fl_response){0};
        fl_status status = fl_path_is_web(path)
                               ? get_from_web(path, request, response, error)
                               : get_from_s3(remote, path, query, request, response, error);
        if (status == FL_OK && response->status == 416 && !request.data)
            return FL_FAIL(error, FL_ERROR_DATA, "the server answered 416");
        if (status == FL_OK || !response->worth_retrying)
            return status;
        if (tries > remote->retries) {
            fl_error_append(error, ", at try %lld of %lld", (long long)tries, (long long)tries);
            return status;
        }
        int64_t wait = pause / 2 + fl_random_below(&jitter, pause / 2);
        FL_TRY(fl_sleep(fl_max(wait, response->retry_after), error));
    }
}

/* A GET, because a presigned URL allows no HEAD, and the answer to one does not say what is wrong.
 */
static fl_status stat_object(fl_remote *remote, const char *path, fl_entry *out, fl_error *error) {
    uint8_t first;
    fl_response response;
    FL_TRY(fl_remote_get(remote, path, NULL, (fl_request){.data = &first, .length = 1}, &response,
                         error));
    if (response.status != 416 && response.object_size < 0)
        return FL_FAIL(error, FL_ERROR_IO, "the server does not say how large it is");
    *out = (fl_entry){.size = response.status == 416 ? 0 : response.object_size,
                      .version = response.version};
    return FL_OK;
}

fl_status fl_remote_stat(fl_remote *remote, const char *path, fl_entry *out, fl_error *error) {
    if (fl_path_is_web(path))
        return stat_object(remote, path, out, error);
    fl_s3_path parsed;
    FL_TRY(fl_s3_parse(path, &parsed, error));
    if (*parsed.key && path[strlen(path) - 1] != '/') {
        fl_status status = stat_object(remote, path, out, error);
        if (status != FL_ERROR_NOT_FOUND && status != FL_ERROR_PERMISSION)
            return status;
        /* Some keys may be listed but not read, and then the refusal is the news. */
        fl_status listed =
            fl_s3_list(remote, path, NULL, status == FL_ERROR_NOT_FOUND ? error : NULL);
        if (listed != FL_OK)
            return status == FL_ERROR_NOT_FOUND ? listed : status;
    } else {
        FL_TRY(fl_s3_list(remote, path, NULL, error));
    }
    *out = (fl_entry){.is_folder = true, .identity = fl_hash_text(1, path)};
    return FL_OK;
}

static fl_cache_key key_of(const fl_remote *remote, fl_object object, int64_t offset, size_t size) {
    int64_t facts[] = {object.size, object.version, offset, (int64_t)size};
    fl_cache_key key = fl_cache_key_add_path((fl_cache_key){0}, object.path);
    if (remote->cache.cap > 0 && !fl_path_is_web(object.path) && !object.version) {
        uint64_t endpoint = fl_s3_hash_endpoint(remote);
        key = fl_cache_key_add(key, &endpoint, sizeof endpoint);
    }
    return fl_cache_key_add(key, facts, sizeof facts);
}

static fl_status check_unchanged(fl_object object, const fl_response *response, fl_error *error) {
    bool resized = response->status == 416 ||
                   (response->object_size >= 0 && response->object_size != object.size);
    if (resized || (object.version && response->version && object.version != response->version))
        return FL_FAIL(error, FL_ERROR_DATA, "the object has been replaced since it was listed");
    return FL_OK;
}

fl_status fl_remote_read(fl_remote *remote, fl_object object, int64_t offset, void *data,
                         size_t size, fl_error *error) {
    fl_cache_key key = key_of(remote, object, offset, size);
    if (size == 0 || fl_disk_cache_read(&remote->cache, key, data, size))
        return FL_OK;
    fl_request request = {.data = data, .offset = offset, .length = (int64_t)size};
    fl_response response;
    FL_TRY(fl_remote_get(remote, object.path, NULL, request, &response, error));
    FL_TRY(check_unchanged(object, &response, error));
    fl_disk_cache_write(&remote->cache, key, data, size);
    return FL_OK;
}

fl_status fl_remote_read_whole(fl_remote *remote, const char *path, fl_budget *budget,
                               fl_buffer **out, fl_error *error) {
    fl_cache_key key = key_of(remote, (fl_object){path, FL_UNKNOWN_SIZE}, 0, 0);
    int64_t size = fl_disk_cache_size(&remote->cache, key);
    if (size >= 0) {
        FL_TRY(fl_limit_check(FL_LIMIT_DOWNLOAD, size, "its size", error));
        fl_buffer *kept;
        FL_TRY(fl_buffer_create(budget, size, &kept, error));
        if (fl_disk_cache_read(&remote->cache, key, kept->data, kept->size)) {
            *out = kept;
            return FL_OK;
        }
        fl_buffer_release(kept);
    }
    fl_response response;
    fl_request request = {.budget = budget, .is_download = true};
    FL_TRY(fl_remote_get(remote, path, NULL, request, &response, error));
    fl_disk_cache_write(&remote->cache, key, response.body->data, response.body->size);
    *out = response.body;
    return FL_OK;
}
