#include "io/web/transfer.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/numbers.h"
#include "base/threads/cancel_scope.h"
#include "io/web/answer.h"
#include "io/web/curl.h"
#include "io/web/trust.h"

enum { POLL_MS = 50 };

/* Older versions of libcurl have no limit of their own. */
#define MOST_HEADER_BYTES (256 * FL_KIB)
/* An answer drips if it brings fewer bytes than this in a second. */
#define FIRST_DRIP_RATE (4 * FL_KIB)
#define LAST_DRIP_RATE (64 * FL_KIB)

typedef struct transfer {
    fl_answer answer;
    fl_connection *connection;
    struct curl_slist *headers;
    fl_vector line; /* The latest header, with a zero at its end. */
    int64_t header_bytes;
    int64_t began_at;
    int64_t progress_at; /* When enough bytes had last arrived. */
    int64_t bytes_since;
    fl_error failure; /* Set by a callback that stops the transfer with an error. */
} transfer;

/* The first byte may take a little longer than any other. A busy server drops some attempts to
 * connect, the kernel repeats them after exactly a second, and timeout=1 should not lose that race.
 */
static int64_t first_byte_grace(const fl_request *request) {
    return fl_min(request->patience / 2, FL_SECOND / 2);
}

/* ---- Receiving */

/* The bytes that must arrive within each period of patience. An answer that has gone on for long
 * must be faster, or an endless one such as a radio stream would hold up its batch for an hour. */
static double least_bytes(const transfer *self, int64_t now) {
    const fl_request *request = self->answer.request;
    if (!request->refuses_drip)
        return 0;
    int64_t raises = (now - self->began_at) / (2 * request->patience + 1);
    int64_t rate = fl_min((1 + raises) * FIRST_DRIP_RATE, LAST_DRIP_RATE);
    return (double)rate * (double)request->patience / FL_SECOND;
}

static void note_arrival(transfer *self, size_t size) {
    int64_t now = fl_now();
    self->bytes_since += (int64_t)size;
    if ((double)self->bytes_since < least_bytes(self, now))
        return;
    self->progress_at = now;
    self->bytes_since = 0;
}

static size_t on_header(char *bytes, size_t one, size_t size, void *context) {
    transfer *self = context;
    /* The wait for the first byte is timed by itself, however few bytes then follow. */
    if (self->header_bytes == 0)
        self->progress_at = fl_now();
    note_arrival(self, size);
    self->header_bytes += (int64_t)size;
    if (self->header_bytes > MOST_HEADER_BYTES) {
        fl_error_set(&self->failure, FL_ERROR_DATA, "the answer's headers are too long");
        return 0;
    }
    /* Only an empty line ends the headers, so a line of spaces keeps its first. */
    size_t length = *bytes == '\r' || *bytes == '\n' ? 0 : size;
    while (length > 1 && strchr(" \t\r\n", bytes[length - 1]))
        length--;
    self->line.size = 0;
    fl_vector_add(&self->line, bytes, length);
    bool goes_on = fl_vector_check(&self->line, &self->failure) == FL_OK &&
                   fl_answer_add_line(&self->answer, self->line.data);
    return goes_on ? size : 0;
}

static size_t on_body(char *bytes, size_t one, size_t size, void *context) {
    transfer *self = context;
    note_arrival(self, size);
    return fl_answer_add_bytes(&self->answer, bytes, (int64_t)size) ? size : 0;
}

/* ---- Sending */

bool fl_is_header_value(const char *text) {
    for (; *text; text++)
        if (((unsigned char)*text < ' ' && *text != '\t') || *text == '\x7f')
            return false;
    return true;
}

static fl_status add_header(transfer *self, fl_http_header header, fl_error *error) {
    if (!fl_is_header_value(header.value))
        return FL_FAIL(error, FL_ERROR_IO,
                       "the value of the header %s has a line break or another control character",
                       header.name);
    /* To libcurl, "Name:" removes a header and "Name;" sends an empty one. */
    const char *value = header.value + strspn(header.value, " \t");
    char *line;
    if (asprintf(&line, "%s%s%s", header.name, *value ? ": " : ";", value) < 0)
        return FL_OUT_OF_MEMORY(error);
    struct curl_slist *longer = fl_curl.slist_append(self->headers, line);
    free(line);
    if (!longer)
        return FL_OUT_OF_MEMORY(error);
    self->headers = longer;
    return FL_OK;
}

static void set_common_options(transfer *self) {
    const fl_request *request = self->answer.request;
    CURL *easy = self->connection->easy;
    /* Each connection looks the host up for itself, and starts with a random address. libcurl
     * divides the time for connecting among the addresses, so it gets past a silent one. */
    fl_curl.easy_setopt(easy, CURLOPT_DNS_SHUFFLE_ADDRESSES, 1L);
    int64_t connecting = request->patience + first_byte_grace(request);
    fl_curl.easy_setopt(easy, CURLOPT_CONNECTTIMEOUT_MS,
                        (long)fl_divide_up(connecting, FL_MILLISECOND));
    fl_curl.easy_setopt(easy, CURLOPT_PATH_AS_IS, (long)request->is_exact_url);
    fl_curl.easy_setopt(easy, CURLOPT_NOBODY, (long)request->is_head);
    fl_curl.easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    fl_curl.easy_setopt(easy, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
    fl_curl.easy_setopt(easy, CURLOPT_BUFFERSIZE, 128L * 1024);
    fl_curl.easy_setopt(easy, CURLOPT_USERAGENT, "feedline/" FL_VERSION);
    fl_curl.easy_setopt(easy, CURLOPT_HEADERFUNCTION, on_header);
    fl_curl.easy_setopt(easy, CURLOPT_HEADERDATA, self);
    fl_curl.easy_setopt(easy, CURLOPT_WRITEFUNCTION, on_body);
    fl_curl.easy_setopt(easy, CURLOPT_WRITEDATA, self);
}

static fl_status start(transfer *self, fl_error *error) {
    const fl_request *request = self->answer.request;
    CURL *easy = self->connection->easy;
    set_common_options(self);
    for (size_t i = 0; i < request->header_count; i++)
        FL_TRY(add_header(self, request->headers[i], error));
    char range[48];
    snprintf(range, sizeof range, "%lld-%lld", (long long)request->offset,
             (long long)(request->offset + request->length - 1));
    bool started =
        fl_curl.easy_setopt(easy, CURLOPT_URL, request->url) == CURLE_OK &&
        (!request->data || fl_curl.easy_setopt(easy, CURLOPT_RANGE, range) == CURLE_OK) &&
        fl_curl.easy_setopt(easy, CURLOPT_HTTPHEADER, self->headers) == CURLE_OK &&
        fl_curl.multi_add_handle(self->connection->multi, easy) == CURLM_OK;
    return started ? FL_OK : FL_OUT_OF_MEMORY(error);
}

/* ---- Waiting */

static fl_status explain_stall(const transfer *self, fl_error *error) {
    double seconds = (double)self->answer.request->patience / FL_SECOND;
    if (self->bytes_since == 0)
        return FL_FAIL(error, FL_ERROR_IO, "nothing arrived for %g s", seconds);
    return FL_FAIL(error, FL_ERROR_IO, "only %lld bytes arrived in %g s",
                   (long long)self->bytes_since, seconds);
}

static fl_status explain_failure(const transfer *self, CURLcode code, fl_error *error) {
    fl_response *response = self->answer.response;
    const char *variable = self->answer.request->certificates_variable;
    switch (code) {
    case CURLE_URL_MALFORMAT:
    case CURLE_UNSUPPORTED_PROTOCOL:
        return FL_FAIL(error, FL_ERROR_DATA, "%s", fl_curl.easy_strerror(code));
    case CURLE_SSL_CACERT_BADFILE:
    case CURLE_PEER_FAILED_VERIFICATION:
        response->is_unreachable = code == CURLE_PEER_FAILED_VERIFICATION;
        return FL_FAIL(error, FL_ERROR_IO, "%s; %s names the certificates to trust",
                       response->is_unreachable
                           ? "the server's certificate is not trusted, or is for another host"
                           : "the file of trusted certificates cannot be read",
                       variable ? variable : "SSL_CERT_FILE or CURL_CA_BUNDLE");
    default:
        response->worth_retrying = true;
        response->is_unreachable = code != CURLE_COULDNT_RESOLVE_PROXY;
        return code == CURLE_OPERATION_TIMEDOUT
                   ? explain_stall(self, error)
                   : FL_FAIL(error, FL_ERROR_IO, "%s", fl_curl.easy_strerror(code));
    }
}

static fl_status finish(transfer *self, CURLcode code, fl_error *error) {
    if (self->failure.status != FL_OK)
        return fl_error_copy(error, &self->failure);
    if (self->connection->verdict != CURLE_OK)
        return explain_failure(self, self->connection->verdict, error);
    if (code != CURLE_OK && !self->answer.has_enough)
        return explain_failure(self, code, error);
    return fl_answer_finish(&self->answer, error);
}

static fl_status await_answer(transfer *self, fl_error *error) {
    CURLM *multi = self->connection->multi;
    for (int running = 1;;) {
        CURLMcode code = fl_curl.multi_perform(multi, &running);
        const CURLMsg *end = running ? NULL : fl_curl.multi_info_read(multi, &(int){0});
        if (end)
            return finish(self, end->data.result, error);
        FL_TRY(fl_check_wanted(error));
        if (fl_now() - self->progress_at > self->answer.request->patience)
            return explain_failure(self, CURLE_OPERATION_TIMEDOUT, error);
        if (code != CURLM_OK || !running ||
            fl_curl.multi_poll(multi, NULL, 0, POLL_MS, NULL) != CURLM_OK) {
            self->answer.response->worth_retrying = true;
            return FL_FAIL(error, FL_ERROR_IO, "libcurl failed");
        }
    }
}

/* A connection that was verified with one file of certificates must not serve another. */
static fl_status take_connection(transfer *self, const fl_origin *origin, fl_error *error) {
    const char *certificates = origin->is_secure ? fl_trust_file(self->answer.request) : NULL;
    uint64_t server = fl_hash_text(fl_origin_hash(origin), certificates ? certificates : "");
    FL_TRY(fl_connection_take(server, &self->connection, error));
    if (certificates)
        fl_trust_apply(self->connection, certificates);
    return FL_OK;
}

fl_status fl_transfer(const fl_request *request, const fl_origin *origin, fl_vector *location,
                      fl_response *response, fl_error *error) {
    transfer self = {.answer = {request, response, location, .failure = &self.failure},
                     .began_at = fl_now(),
                     .progress_at = fl_now() + first_byte_grace(request)};
    response->body = NULL;
    fl_answer_begin(&self.answer);
    FL_TRY(take_connection(&self, origin, error));
    fl_status status = start(&self, error);
    if (status == FL_OK) {
        status = await_answer(&self, error);
        fl_curl.multi_remove_handle(self.connection->multi, self.connection->easy);
    }
    if (status == FL_OK) {
        fl_connection_give_back(self.connection);
    } else {
        fl_connection_close(self.connection);
        fl_buffer_release(response->body);
        response->body = NULL;
    }
    fl_curl.slist_free_all(self.headers);
    fl_vector_free(&self.line);
    return status;
}
