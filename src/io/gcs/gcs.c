/* The store of gs:// paths, on Google Cloud Storage. Its XML API lists buckets and serves ranges as
 * S3 does, so this file only addresses and authorises the requests. */
#include <string.h>

#include "base/environment.h"
#include "base/hash.h"
#include "io/gcs/tokens.h"
#include "io/list.h"
#include "io/retry.h"
#include "io/s3/address.h"
#include "io/s3/folders.h"
#include "io/s3/objects.h"
#include "io/url.h"
#include "io/web/http_store.h"
#include "io/web/refusal.h"

typedef struct gcs_store {
    fl_http_store http;
    bool requester_pays;
    atomic_bool emulator_wants_token;
} gcs_store;

/* ---- Addresses */

/* The order is that of Google's own client. */
static void add_endpoint(const fl_store *store, fl_vector *url) {
    const char *emulator = fl_environment("STORAGE_EMULATOR_HOST"),
               *override = fl_environment("API_ENDPOINT_OVERRIDE"),
               *universe = fl_environment("GOOGLE_CLOUD_UNIVERSE_DOMAIN");
    if (*store->options->endpoint) {
        fl_url_add_endpoint(url, store->options->endpoint);
    } else if (emulator) {
        /* Google's client for Go takes a bare host and port too, so scripts set it either way. */
        fl_vector_print(url, "%s", strstr(emulator, "://") ? "" : "http://");
        fl_url_add_endpoint(url, emulator);
    } else if (override) {
        fl_url_add_endpoint(url, override);
    } else {
        fl_vector_print(url, "https://storage.%s", universe ? universe : "googleapis.com");
    }
}

static uint64_t hash_endpoint(fl_store *store) {
    fl_vector url = {0};
    add_endpoint(store, &url);
    uint64_t hash = fl_hash_bytes(0, url.data, url.size);
    fl_vector_free(&url);
    return hash;
}

static fl_status build_url(const fl_store *store, const fl_s3_path *path, const char *query,
                           fl_vector *url, fl_error *error) {
    /* Such a request would give the bucket's listing as if it were a file. */
    if (!query && !*path->key)
        return FL_FAIL(error, FL_ERROR_DATA, "it is a bucket, not an object");
    add_endpoint(store, url);
    fl_vector_print(url, "/%s%s", path->bucket, query ? "?" : "/");
    if (query)
        fl_vector_print(url, "%s", query);
    else
        fl_url_encode(url, path->key, "-._~/");
    return fl_vector_check(url, error);
}

/* ---- Requests */

static fl_status send_with(const gcs_store *self, const fl_google_token *token, fl_request request,
                           fl_response *response, fl_error *error) {
    fl_http_header headers[3];
    size_t count = 0;
    if (*token->authorization)
        headers[count++] = (fl_http_header){"Authorization", token->authorization};
    if (self->requester_pays && *token->project)
        headers[count++] = (fl_http_header){"x-goog-user-project", token->project};
    /* Without this header, the server would inflate an object that is stored compressed. It would
     * then ignore the range, and the size and the ETag would not be those of the listing. */
    if (request.data || request.is_download)
        headers[count++] = (fl_http_header){"Accept-Encoding", "gzip"};
    request.headers = headers;
    request.header_count = count;
    fl_wanted_header encoding = {"x-goog-stored-content-encoding"};
    request.wanted_headers = &encoding;
    request.wanted_header_count = 1;
    fl_status status = fl_http_get(&request, response, error);
    response->is_gzipped = encoding.value.data && strcmp(encoding.value.data, "gzip") == 0;
    fl_vector_free(&encoding.value);
    return status;
}

/* A token can be revoked. An anonymous request may have lacked a token only because the machine's
 * metadata service was slow for a moment. */
static bool may_need_other_token(const fl_google_token *token, const fl_response *response) {
    return response->status == 401 || (response->status == 403 && !*token->authorization);
}

static fl_status send_authorised(const gcs_store *self, const char *path, fl_google_token *token,
                                 fl_request request, fl_response *response, fl_error *error) {
    /* If the bucket has answered before, a token that cannot be renewed is probably an outage. */
    bool has_answered = fl_server_has_answered(&self->http.base, path);
    response->worth_retrying = has_answered;
    FL_TRY(fl_google_token_get(token, error));
    FL_TRY(send_with(self, token, request, response, error));
    if (!may_need_other_token(token, response))
        return FL_OK;
    bool has_changed;
    response->worth_retrying = has_answered;
    FL_TRY(fl_google_token_replace(token, &has_changed, error));
    return has_changed ? send_with(self, token, request, response, error) : FL_OK;
}

/* An emulator is sent no token, as in Google's own client, until it refuses a request. Even then
 * it gets a token only if the user has named a file of credentials. */
static fl_status send_to_emulator(gcs_store *self, const char *path, fl_google_token *token,
                                  fl_request request, fl_response *response, fl_error *error) {
    if (!atomic_load(&self->emulator_wants_token)) {
        FL_TRY(send_with(self, token, request, response, error));
        if (!may_need_other_token(token, response) ||
            !fl_environment("GOOGLE_APPLICATION_CREDENTIALS"))
            return FL_OK;
        atomic_store(&self->emulator_wants_token, true);
    }
    return send_authorised(self, path, token, request, response, error);
}

static fl_status explain_refusal(const gcs_store *self, const fl_google_token *token,
                                 fl_response *response, fl_error *error) {
    fl_status status = fl_refusal_explain(response, error);
    if (strcmp(fl_refusal_word(response, "<Code>").text, "UserProjectMissing") == 0) {
        fl_error_append(error, "; the bucket's readers pay, so %s",
                        self->requester_pays
                            ? "sign in, and name the project to bill in GOOGLE_CLOUD_PROJECT"
                            : "accept the charges with Storage(requester_pays=True)");
        /* The status must not be FL_ERROR_DATA, which would blame one row. */
        if (error)
            error->status = FL_ERROR_PERMISSION;
        return FL_ERROR_PERMISSION;
    }
    if (status == FL_ERROR_PERMISSION && !*token->authorization)
        fl_error_append(error, "; the request was anonymous. To sign in, pip install "
                               "'google-auth[requests]', and set GOOGLE_APPLICATION_CREDENTIALS or "
                               "run `gcloud auth application-default login`");
    return status;
}

static fl_status send_request(fl_store *store, const char *path, const char *query,
                              fl_request request, fl_response *response, fl_error *error) {
    gcs_store *self = (gcs_store *)store;
    fl_s3_path parsed;
    FL_TRY(fl_s3_parse(path, &parsed, error));
    fl_google_token token;
    token.authorization[0] = token.project[0] = '\0';
    fl_vector url = {0};
    fl_status status = build_url(store, &parsed, query, &url, error);
    request.url = url.data;
    request.is_exact_url = request.decodes_content = true;
    if (status == FL_OK && (store->options->anonymous || parsed.anonymous))
        status = send_with(self, &token, request, response, error);
    else if (status == FL_OK && fl_environment("STORAGE_EMULATOR_HOST"))
        status = send_to_emulator(self, path, &token, request, response, error);
    else if (status == FL_OK)
        status = send_authorised(self, path, &token, request, response, error);
    fl_vector_free(&url);
    FL_TRY(status);
    return fl_is_refusal(response) ? explain_refusal(self, &token, response, error) : FL_OK;
}

/* ---- The class */

/* The S3 store takes requester_pays out of the storage's arguments, so this reads a copy. */
static fl_status init(fl_store *store, fl_error *error) {
    fl_http_store_init(store, send_request);
    fl_arguments arguments = {0};
    fl_status status =
        fl_arguments_open_raw(&arguments, store->options->arguments, "Storage", error);
    if (status == FL_OK)
        status = fl_argument_flag(&arguments, "requester_pays",
                                  &((gcs_store *)store)->requester_pays, error);
    fl_arguments_free(&arguments);
    return status;
}

const fl_store_class fl_gcs_store_class = {
    .schemes = {"gs"},
    .alias = "gcs",
    .traits = FL_STORE_CAN_LIST | FL_STORE_HIGH_LATENCY | FL_STORE_HAS_VERSIONS,
    .size = sizeof(gcs_store),
    .init = init,
    .destroy = fl_http_store_destroy,
    .stat = fl_s3_stat,
    .list = fl_s3_list,
    .read = fl_s3_read,
    .read_whole = fl_s3_read_whole,
    .part_size = FL_HTTP_PART_SIZE,
    .most_reads = fl_http_most_connections,
    .uses_disk_cache = true,
    .hash_server = hash_endpoint,
};
