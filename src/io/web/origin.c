#include "io/web/origin.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/hash.h"
#include "io/url.h"
#include "io/web/curl.h"

#define ALL_PUNCTUATION "!\"#$%&'()*+,-./:;<=>?@[\\]^_`{|}~"

static fl_status check(CURLUcode code, fl_error *error) {
    if (code == CURLUE_OUT_OF_MEMORY)
        return FL_OUT_OF_MEMORY(error);
    return code == CURLUE_OK ? FL_OK
                             : FL_FAIL(error, FL_ERROR_DATA,
                                       "the URL is malformed, or is not http:// or https://");
}

/* Copies one part of the URL. A part that does not fit is malformed. */
static CURLUcode copy_part(CURLU *parsed, CURLUPart part, char *out, size_t size) {
    char *text = NULL;
    CURLUcode code = fl_curl.url_get(parsed, part, &text, CURLU_DEFAULT_PORT);
    if (code == CURLUE_OK && (size_t)snprintf(out, size, "%s", text) >= size)
        code = CURLUE_MALFORMED_INPUT;
    fl_curl.free(text);
    return code;
}

/* Parses a URL, which is relative to any URL that `parsed` holds already, and finds its origin. */
static fl_status parse(CURLU *parsed, const char *url, fl_origin *out, fl_error *error) {
    char scheme[8], port[8];
    FL_TRY(check(parsed ? fl_curl.url_set(parsed, CURLUPART_URL, url, 0) : CURLUE_OUT_OF_MEMORY,
                 error));
    FL_TRY(check(copy_part(parsed, CURLUPART_SCHEME, scheme, sizeof scheme), error));
    out->is_secure = strcmp(scheme, "https") == 0;
    if (!out->is_secure && strcmp(scheme, "http") != 0)
        return check(CURLUE_UNSUPPORTED_SCHEME, error);
    FL_TRY(check(copy_part(parsed, CURLUPART_PORT, port, sizeof port), error));
    out->port = strtol(port, NULL, 10);
    FL_TRY(check(copy_part(parsed, CURLUPART_HOST, out->host, sizeof out->host), error));
    for (char *at = out->host; *at; at++)
        *at = (char)(isascii(*at) ? tolower(*at) : *at);
    return FL_OK;
}

fl_status fl_origin_of(const char *url, fl_origin *out, fl_error *error) {
    FL_TRY(fl_curl_load(error));
    CURLU *parsed = fl_curl.url();
    fl_status status = parse(parsed, url, out, error);
    fl_curl.url_cleanup(parsed);
    return status;
}

uint64_t fl_origin_hash(const fl_origin *origin) {
    return fl_hash_text((uint64_t)origin->port * 2 + origin->is_secure, origin->host);
}

bool fl_origin_shares_secrets(const fl_origin *owner, const fl_origin *other) {
    bool is_same = owner->is_secure == other->is_secure && owner->port == other->port;
    bool is_upgrade =
        !owner->is_secure && owner->port == 80 && other->is_secure && other->port == 443;
    return (is_same || is_upgrade) && strcmp(owner->host, other->host) == 0;
}

/* `user` and `password` receive those of the first URL, and the caller frees them. */
static fl_status move(CURLU *parsed, const char *url, const char *location, char **user,
                      char **password, fl_error *error) {
    fl_origin from, to;
    FL_TRY(parse(parsed, url, &from, error));
    fl_curl.url_get(parsed, CURLUPART_USER, user, 0);
    fl_curl.url_get(parsed, CURLUPART_PASSWORD, password, 0);
    FL_TRY(check(fl_curl.url_set(parsed, CURLUPART_USER, NULL, 0), error));
    FL_TRY(check(fl_curl.url_set(parsed, CURLUPART_PASSWORD, NULL, 0), error));
    FL_TRY(parse(parsed, location, &to, error));
    if (!*user || !fl_origin_shares_secrets(&from, &to))
        return FL_OK;
    FL_TRY(check(fl_curl.url_set(parsed, CURLUPART_USER, *user, 0), error));
    return check(fl_curl.url_set(parsed, CURLUPART_PASSWORD, *password, 0), error);
}

fl_status fl_url_follow(const char *url, const char *location, fl_vector *out, fl_error *error) {
    /* Servers put spaces and UTF-8 in a Location, and browsers accept both. */
    fl_vector encoded = {0};
    fl_url_encode(&encoded, location, ALL_PUNCTUATION);
    CURLU *parsed = fl_curl.url();
    char *user = NULL, *password = NULL, *absolute = NULL;
    fl_status status = fl_vector_check(&encoded, error);
    if (status == FL_OK)
        status = move(parsed, url, encoded.data, &user, &password, error);
    if (status == FL_OK)
        status = check(fl_curl.url_get(parsed, CURLUPART_URL, &absolute, 0), error);
    if (status == FL_OK) {
        fl_vector_free(out);
        fl_vector_add(out, absolute, strlen(absolute));
        status = fl_vector_check(out, error);
    }
    fl_curl.free(absolute);
    fl_curl.free(password);
    fl_curl.free(user);
    fl_curl.url_cleanup(parsed);
    fl_vector_free(&encoded);
    return status;
}
