#include "io/web/answer.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/input_limits.h"
#include "base/numbers.h"
#include "io/web/content_coding.h"

#define FIRST_GUESS_AT_SIZE (256 * FL_KIB)
/* This is ample: a page of a listing has a thousand keys, each of a kilobyte at most. */
#define LONGEST_LISTING (32 * FL_MIB)
/* The rest of a longer error page is not worth waiting for, although that closes the connection. */
#define LONGEST_ERROR_PAGE (64 * FL_KIB)

/* ---- Headers */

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

void fl_answer_begin(fl_answer *self) {
    *self->response = (fl_response){.object_size = -1, .body = self->response->body};
    *self = (fl_answer){.request = self->request,
                        .response = self->response,
                        .location = self->location,
                        .failure = self->failure,
                        .content_length = -1};
    fl_vector_free(self->location);
    for (size_t i = 0; i < self->request->wanted_header_count; i++)
        fl_vector_free(&self->request->wanted_headers[i].value);
}

static void read_header(fl_answer *self, const char *line) {
    fl_response *response = self->response;
    const char *value;
    if ((value = value_of(line, "Content-Length"))) {
        self->content_length = size_from(value);
        if (response->status != 206 && !self->has_range)
            response->object_size = self->content_length;
    } else if ((value = value_of(line, "Content-Range")) && strchr(value, '/')) {
        self->at = fl_max(size_from(value + strcspn(value, "0123456789*")), 0);
        response->object_size = size_from(strchr(value, '/') + 1);
        self->has_range = true;
    } else if ((value = value_of(line, "Content-Encoding"))) {
        size_t used = strlen(self->codings.text);
        snprintf(self->codings.text + used, sizeof self->codings.text - used, "%s,", value);
    } else if ((value = value_of(line, "ETag"))) {
        response->version = fl_version_of_etag(value);
        self->has_etag = true;
    } else if ((value = value_of(line, "Last-Modified")) && !self->has_etag) {
        response->version = fl_version_of_etag(value);
    } else if ((value = value_of(line, "Retry-After"))) {
        response->retry_after = fl_clamp(size_from(value), 0, 60) * FL_SECOND;
    } else if ((value = value_of(line, "Location")) && self->location->size == 0) {
        fl_vector_print(self->location, "%s", value);
    }
}

static bool keep_if_wanted(fl_answer *self, const char *line) {
    for (size_t i = 0; i < self->request->wanted_header_count; i++) {
        fl_wanted_header *wanted = &self->request->wanted_headers[i];
        const char *value = value_of(line, wanted->name);
        if (value)
            fl_vector_print(&wanted->value, "%s%s", wanted->value.size > 0 ? ", " : "", value);
        if (fl_vector_check(&wanted->value, self->failure) != FL_OK)
            return false;
    }
    return fl_vector_check(self->location, self->failure) == FL_OK;
}

static bool is_success(const fl_response *response) { return response->status / 100 == 2; }

/* A 203 is the object as a proxy has kept it. A 202 is a promise, and a 204 is nothing. */
static fl_status check_status(const fl_response *response, fl_error *error) {
    long status = response->status;
    if (!is_success(response) || status == 200 || status == 203 || status == 206)
        return FL_OK;
    return FL_FAIL(error, FL_ERROR_DATA, "the server answered %ld instead of sending the file",
                   status);
}

bool fl_answer_add_line(fl_answer *self, const char *line) {
    /* What follows the final response's headers is a trailer, which cannot change them. */
    if (self->has_all_headers)
        return true;
    if (strncmp(line, "HTTP/", 5) == 0 && strchr(line, ' ')) {
        fl_answer_begin(self);
        self->response->status = strtol(strchr(line, ' '), NULL, 10);
        return check_status(self->response, self->failure) == FL_OK;
    }
    self->has_all_headers = *line == '\0' && self->response->status >= 200;
    read_header(self, line);
    return keep_if_wanted(self, line);
}

/* ---- The body */

/* A server that ignores the Range header sends the whole object. This keeps the wanted bytes, and
 * returns false to stop the transfer once they have passed. */
static bool keep_range(fl_answer *self, const char *bytes, int64_t size) {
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
static fl_status check_length(const fl_answer *self, int64_t received, fl_error *error) {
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

static bool keep_all(fl_answer *self, const char *bytes, int64_t size) {
    if (check_length(self, self->received + size, self->failure) != FL_OK)
        return false;
    fl_buffer *body = self->response->body;
    if (!body || self->received + size > (int64_t)body->size) {
        int64_t room = self->content_length >= self->received + size
                           ? self->content_length
                           : fl_max(2 * (self->received + size), FIRST_GUESS_AT_SIZE);
        fl_buffer *larger;
        if (fl_buffer_create(self->request->budget, room, &larger, self->failure) != FL_OK)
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

static bool keep_error_page(fl_answer *self, const char *bytes, int64_t size) {
    char *page = self->response->error_body;
    size_t used = strlen(page);
    snprintf(page + used, sizeof self->response->error_body - used, "%.*s", (int)size, bytes);
    self->received += size;
    self->has_enough = self->received > LONGEST_ERROR_PAGE;
    return !self->has_enough;
}

bool fl_answer_add_bytes(fl_answer *self, const char *bytes, int64_t size) {
    if (!is_success(self->response))
        return keep_error_page(self, bytes, size);
    return self->request->data ? keep_range(self, bytes, size) : keep_all(self, bytes, size);
}

/* ---- The end */

/* Marks a failure as the connection's fault, so that the request is tried again. */
static fl_status blame_connection(fl_response *response) {
    response->worth_retrying = response->is_unreachable = true;
    return FL_ERROR_IO;
}

static fl_status finish_range(fl_answer *self, fl_error *error) {
    const fl_request *request = self->request;
    fl_response *response = self->response;
    if (response->object_size < 0 && response->status != 206)
        response->object_size = self->at;
    int64_t available =
        response->object_size < 0 ? INT64_MAX : response->object_size - request->offset;
    if (self->received >= fl_min(request->length, available))
        return FL_OK;
    fl_error_set(error, FL_ERROR_IO, "the answer had %lld of the %lld bytes asked for",
                 (long long)self->received, (long long)request->length);
    return blame_connection(response);
}

static fl_status finish_whole(fl_answer *self, fl_error *error) {
    const fl_request *request = self->request;
    fl_response *response = self->response;
    bool claims_part = response->status == 206 || self->has_range;
    if (claims_part && (self->at != 0 || response->object_size != self->received))
        return FL_FAIL(error, FL_ERROR_DATA, "the server sent only a part of the file");
    response->object_size = self->received;
    if (!response->body)
        FL_TRY(fl_buffer_create(request->budget, 0, &response->body, error));
    response->body->size = (size_t)self->received;
    return request->decodes_content
               ? fl_content_decode(self->codings.text, request->budget, &response->body, error)
               : FL_OK;
}

fl_status fl_answer_finish(fl_answer *self, fl_error *error) {
    if (!self->has_all_headers) {
        fl_error_set(error, FL_ERROR_IO, "the answer ended within its headers");
        return blame_connection(self->response);
    }
    if (!is_success(self->response))
        return FL_OK;
    return self->request->data ? finish_range(self, error) : finish_whole(self, error);
}
