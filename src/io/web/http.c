#include "io/web/http.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/clock.h"
#include "base/environment.h"
#include "base/hash.h"
#include "base/input_limits.h"
#include "base/numbers.h"
#include "base/threads/cancel_scope.h"
#include "io/web/curl.h"

enum { POLL_MS = 50, MOST_REDIRECTS = 10 };

#define FIRST_GUESS_AT_SIZE (256 * FL_KIB)
/* This is ample: a page of a listing has a thousand keys, each of a kilobyte at most. */
#define LONGEST_LISTING (32 * FL_MIB)

typedef struct transfer {
    const fl_request *request;
    fl_response *response;
    int64_t heard_at;       /* When bytes last arrived. */
    int64_t content_length; /* -1 if the response does not state it. */
    int64_t at;             /* The offset in the object of the next byte to arrive. */
    int64_t received;       /* The bytes that have been kept. */
    bool has_etag;
    bool has_enough;  /* True if the transfer was stopped because the range is complete. */
    fl_error failure; /* Set by a callback that stops the transfer with an error. */
} transfer;

uint32_t fl_version_of_etag(const char *etag) {
    etag += strncmp(etag, "W/", 2) == 0 ? 2 : 0;
    etag += *etag == '"';
    return (uint32_t)fl_hash_bytes(0, etag, strcspn(etag, "\"")) | 1;
}

/* Returns the header's value if the line is the header `name`, and otherwise NULL. */
static const char *value_of(const char *line, const char *name) {
    size_t length = strlen(name);
    if (strncasecmp(line, name, length) != 0 || line[length] != ':')
        return NULL;
    return line + length + 1 + strspn(line + length + 1, " \t");
}

static int64_t size_from(const char *text) {
    return text && *text >= '0' && *text <= '9' ? fl_min(strtoll(text, NULL, 10), FL_HUGE_SIZE)
                                                : -1;
}

/* A status line begins a new response, as after a redirect, so it resets what was learnt. */
static void read_header(transfer *self, const char *line) {
    fl_response *response = self->response;
    const char *value;
    if (strncmp(line, "HTTP/", 5) == 0 && strchr(line, ' ')) {
        *response = (fl_response){.status = strtol(strchr(line, ' '), NULL, 10),
                                  .object_size = -1,
                                  .body = response->body};
        *self = (transfer){.request = self->request,
                           .response = response,
                           .heard_at = self->heard_at,
                           .content_length = -1};
    } else if ((value = value_of(line, "Content-Length"))) {
        self->content_length = size_from(value);
        if (response->status == 200)
            response->object_size = self->content_length;
    } else if ((value = value_of(line, "Content-Range")) && strchr(value, '/')) {
        self->at = fl_max(size_from(value + strcspn(value, "0123456789*")), 0);
        response->object_size = size_from(strchr(value, '/') + 1);
    } else if ((value = value_of(line, "ETag"))) {
        response->version = fl_version_of_etag(value);
        self->has_etag = true;
    } else if ((value = value_of(line, "Last-Modified")) && !self->has_etag) {
        response->version = fl_version_of_etag(value);
    } else if ((value = value_of(line, "Retry-After"))) {
        response->retry_after = fl_clamp(size_from(value), 0, 60) * FL_SECOND;
    } else if (self->request->header_to_keep &&
               (value = value_of(line, self->request->header_to_keep))) {
        snprintf(response->kept_header.text, sizeof response->kept_header.text, "%s", value);
    }
}

static size_t on_header(char *bytes, size_t one, size_t size, void *context) {
    transfer *self = context;
    self->heard_at = fl_now();
    char line[512];
    snprintf(line, sizeof line, "%.*s", (int)fl_min((int64_t)size, sizeof line - 1), bytes);
    line[strcspn(line, "\r\n")] = '\0';
    read_header(self, line);
    return size;
}

/* A server that ignores the Range header sends the whole object. This keeps the wanted bytes, and
 * returns false to stop the transfer once they have passed. */
static bool keep_range(transfer *self, const char *bytes, int64_t size) {
    const fl_request *request = self->request;
    int64_t skipped = request->offset + self->received - self->at;
    self->at += size;
    if (skipped >= 0 && skipped < size) {
        int64_t kept = fl_min(size - skipped, request->length - self->received);
        memcpy(request->data + self->received, bytes + skipped, (size_t)kept);
        self->received += kept;
    }
    self->has_enough = self->at > request->offset + request->length && self->content_length >= 0;
    return !self->has_enough;
}

/* A response that does not state its length may never end, so it has a limit of its own. */
static fl_status check_length(const transfer *self, int64_t received, fl_error *error) {
    int64_t length = fl_max(self->content_length, received);
    if (!self->request->is_download)
        return length <= LONGEST_LISTING
                   ? FL_OK
                   : FL_FAIL(error, FL_ERROR_IO, "the server's answer is too long for a listing");
    FL_TRY(fl_limit_check(FL_LIMIT_DOWNLOAD, length, "its size", error));
    return self->content_length >= 0
               ? FL_OK
               : fl_limit_check(FL_LIMIT_UNSIZED_DOWNLOAD, received,
                                "an answer that does not state its length", error);
}

static bool keep_all(transfer *self, const char *bytes, int64_t size) {
    if (check_length(self, self->received + size, &self->failure) != FL_OK)
        return false;
    fl_buffer *body = self->response->body;
    if (!body || self->received + size > (int64_t)body->size) {
        int64_t room = self->content_length >= self->received + size
                           ? self->content_length
                           : fl_max(2 * (self->received + size), FIRST_GUESS_AT_SIZE);
        fl_buffer *larger;
        if (fl_buffer_create(self->request->budget, room, &larger, &self->failure) != FL_OK)
            return false;
        if (body)
            memcpy(larger->data, body->data, (size_t)self->received);
        fl_buffer_release(body);
        body = self->response->body = larger;
    }
    memcpy(body->data + self->received, bytes, (size_t)size);
    self->received += size;
    return true;
}

static bool is_success(const fl_response *response) { return response->status / 100 == 2; }

static size_t on_body(char *bytes, size_t one, size_t size, void *context) {
    transfer *self = context;
    self->heard_at = fl_now();
    if (is_success(self->response))
        return (self->request->data ? keep_range : keep_all)(self, bytes, (int64_t)size) ? size : 0;
    char *error_body = self->response->error_body;
    size_t used = strlen(error_body);
    snprintf(error_body + used, sizeof self->response->error_body - used, "%.*s", (int)size, bytes);
    return size;
}

static bool add_header(struct curl_slist **headers, const char *name, const char *value) {
    char *line;
    if (asprintf(&line, "%s: %s", name, value) < 0)
        return false;
    struct curl_slist *longer = fl_curl.slist_append(*headers, line);
    free(line);
    *headers = longer ? longer : *headers;
    return longer != NULL;
}

static bool add_headers(CURL *easy, const fl_request *request, struct curl_slist **headers) {
    for (size_t i = 0; i < request->header_count; i++)
        if (!add_header(headers, request->headers[i].name, request->headers[i].value))
            return false;
    return fl_curl.easy_setopt(easy, CURLOPT_HTTPHEADER, *headers) == CURLE_OK;
}

/* If several of the variables are set, the last one wins. */
static void choose_certificates(CURL *easy, const fl_request *request) {
    const char *names[] = {"SSL_CERT_FILE", "CURL_CA_BUNDLE", request->certificates_variable};
    for (size_t i = 0; i < FL_COUNT(names) && names[i]; i++) {
        const char *file = fl_environment(names[i]);
        if (file)
            fl_curl.easy_setopt(easy, CURLOPT_CAINFO, file);
    }
}

static bool set_up(fl_connection *connection, transfer *self, struct curl_slist **headers) {
    /* These are the deprecated CURLOPT_PROTOCOLS and CURLOPT_REDIR_PROTOCOLS. The options that
     * replace them need libcurl 7.85. */
    static const CURLoption protocols = CURLOPTTYPE_LONG + 181, redirects = CURLOPTTYPE_LONG + 182;
    const fl_request *request = self->request;
    CURL *easy = connection->easy;
    fl_curl.easy_setopt(easy, protocols, (long)(CURLPROTO_HTTP | CURLPROTO_HTTPS));
    fl_curl.easy_setopt(easy, redirects, (long)(CURLPROTO_HTTP | CURLPROTO_HTTPS));
    fl_curl.easy_setopt(easy, CURLOPT_FOLLOWLOCATION, (long)!request->is_exact_url);
    fl_curl.easy_setopt(easy, CURLOPT_MAXREDIRS, (long)MOST_REDIRECTS);
    fl_curl.easy_setopt(easy, CURLOPT_PATH_AS_IS, (long)request->is_exact_url);
    fl_curl.easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    fl_curl.easy_setopt(easy, CURLOPT_BUFFERSIZE, 128L * 1024);
    fl_curl.easy_setopt(easy, CURLOPT_USERAGENT, "feedline/" FL_VERSION);
    fl_curl.easy_setopt(easy, CURLOPT_HEADERFUNCTION, on_header);
    fl_curl.easy_setopt(easy, CURLOPT_HEADERDATA, self);
    fl_curl.easy_setopt(easy, CURLOPT_WRITEFUNCTION, on_body);
    fl_curl.easy_setopt(easy, CURLOPT_WRITEDATA, self);
    choose_certificates(easy, request);
    char range[48];
    snprintf(range, sizeof range, "%lld-%lld", (long long)request->offset,
             (long long)(request->offset + request->length - 1));
    return fl_curl.easy_setopt(easy, CURLOPT_URL, request->url) == CURLE_OK &&
           (!request->data || fl_curl.easy_setopt(easy, CURLOPT_RANGE, range) == CURLE_OK) &&
           add_headers(easy, request, headers) &&
           (!request->configure || request->configure(request->context, connection));
}

/* Decides whether a transfer that has ended brought a complete response. */
static fl_status finish_transfer(transfer *self, CURLcode code, fl_error *error) {
    const fl_request *request = self->request;
    fl_response *response = self->response;
    if (self->failure.status != FL_OK)
        return fl_error_copy(error, &self->failure);
    if (code == CURLE_URL_MALFORMAT || code == CURLE_UNSUPPORTED_PROTOCOL ||
        code == CURLE_TOO_MANY_REDIRECTS)
        return FL_FAIL(error, FL_ERROR_DATA, "%s", fl_curl.easy_strerror(code));
    response->worth_retrying =
        code != CURLE_PEER_FAILED_VERIFICATION && code != CURLE_SSL_CACERT_BADFILE;
    if (!response->worth_retrying)
        return FL_FAIL(error, FL_ERROR_IO, "%s; %s names the certificates to trust",
                       code == CURLE_SSL_CACERT_BADFILE
                           ? "the file of trusted certificates cannot be read"
                           : "the server's certificate is not trusted, or is for another host",
                       request->certificates_variable ? request->certificates_variable
                                                      : "SSL_CERT_FILE or CURL_CA_BUNDLE");
    if (code != CURLE_OK && !self->has_enough)
        return FL_FAIL(error, FL_ERROR_IO, "%s", fl_curl.easy_strerror(code));
    if (!is_success(response))
        return FL_OK;
    if (response->object_size < 0 && response->status == 200)
        response->object_size = request->data ? self->at : self->received;
    if (!request->data && !response->body)
        return fl_buffer_create(request->budget, 0, &response->body, error);
    if (!request->data)
        response->body->size = (size_t)self->received;
    else if (self->received <
             fl_min(request->length, response->object_size < 0
                                         ? INT64_MAX
                                         : response->object_size - request->offset))
        return FL_FAIL(error, FL_ERROR_IO, "the answer had %lld of the %lld bytes asked for",
                       (long long)self->received, (long long)request->length);
    return FL_OK;
}

static fl_status await_answer(CURLM *multi, transfer *self, fl_error *error) {
    for (int running = 1;;) {
        CURLMcode code = fl_curl.multi_perform(multi, &running);
        const CURLMsg *end = running ? NULL : fl_curl.multi_info_read(multi, &(int){0});
        if (end)
            return finish_transfer(self, end->data.result, error);
        FL_TRY(fl_check_wanted(error));
        bool stalled = fl_now() - self->heard_at > self->request->patience;
        self->response->worth_retrying = true;
        if (stalled)
            return FL_FAIL(error, FL_ERROR_IO, "nothing arrived for %g s",
                           (double)self->request->patience / FL_SECOND);
        if (code != CURLM_OK || !running ||
            fl_curl.multi_poll(multi, NULL, 0, POLL_MS, NULL) != CURLM_OK)
            return FL_FAIL(error, FL_ERROR_IO, "libcurl failed");
    }
}

fl_status fl_http_get(const fl_request *request, fl_response *response, fl_error *error) {
    *response = (fl_response){.object_size = -1};
    fl_connection *connection;
    FL_TRY(fl_connection_take(&connection, error));
    transfer self = {
        .request = request, .response = response, .heard_at = fl_now(), .content_length = -1};
    struct curl_slist *headers = NULL;
    bool started = set_up(connection, &self, &headers) &&
                   fl_curl.multi_add_handle(connection->multi, connection->easy) == CURLM_OK;
    fl_status status =
        started ? await_answer(connection->multi, &self, error) : FL_OUT_OF_MEMORY(error);
    if (started)
        fl_curl.multi_remove_handle(connection->multi, connection->easy);
    fl_connection_give_back(connection);
    fl_curl.slist_free_all(headers);
    response->worth_retrying &= status == FL_ERROR_IO;
    if (status != FL_OK) {
        fl_buffer_release(response->body);
        response->body = NULL;
    }
    return status;
}
