#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

const char *fl_version(void) { return FL_VERSION; }

void fl_free(void *memory) { free(memory); }

/* Cuts the password and the query out of each URL, since either can be a secret. */
static void hide_secrets(char *message) {
    for (char *url = strstr(message, "://"); url; url = strstr(url, "://")) {
        bool is_web = (url - message >= 4 && strncasecmp(url - 4, "http", 4) == 0) ||
                      (url - message >= 5 && strncasecmp(url - 5, "https", 5) == 0);
        url += 3;
        /* A colon after the host starts a port or a password. A password may contain any character,
         * including those that would otherwise end the host. */
        size_t host = strcspn(url, ":/? ");
        const char *after_port =
            url + host + (url[host] == ':' ? 1 + strspn(url + host + 1, "0123456789") : 0);
        bool has_password = url[0] != '[' && !strchr("/?: ", *after_port);
        char *at = memrchr(url, '@', strcspn(url, has_password ? " " : "/? "));
        /* Web servers also take a token in place of the user's name, with no password. */
        if (at && (is_web || memchr(url, ':', (size_t)(at - url))))
            memmove(url, at + 1, strlen(at));
        char *query = url + strcspn(url, "? "), *end = query + strcspn(query, " \"");
        if (is_web && *query == '?') {
            end -= strchr(":),;", end[-1]) != NULL;
            memmove(query, end, strlen(end) + 1);
        }
    }
}

void fl_error_set(fl_error *error, fl_status status, const char *format, ...) {
    if (!error)
        return;
    error->status = status;
    error->row = -1;
    error->tag = 0;
    va_list values;
    va_start(values, format);
    vsnprintf(error->message, sizeof error->message, format, values);
    va_end(values);
    hide_secrets(error->message);
}

void fl_error_prefix(fl_error *error, const char *format, ...) {
    if (!error)
        return;
    char cause[sizeof error->message];
    memcpy(cause, error->message, sizeof cause);
    va_list values;
    va_start(values, format);
    /* A very long path must leave room for the cause. */
    vsnprintf(error->message, sizeof error->message * 3 / 4, format, values);
    va_end(values);
    fl_error_append(error, ": %s", cause);
}

void fl_error_append(fl_error *error, const char *format, ...) {
    if (!error)
        return;
    size_t used = strlen(error->message);
    va_list values;
    va_start(values, format);
    vsnprintf(error->message + used, sizeof error->message - used, format, values);
    va_end(values);
    hide_secrets(error->message);
}

static fl_status status_of_errno(int code) {
    switch (code) {
    case ENOENT:
    case ENOTDIR:
    case ELOOP: return FL_ERROR_NOT_FOUND;
    case EACCES:
    case EPERM: return FL_ERROR_PERMISSION;
    case ENOMEM: return FL_ERROR_MEMORY;
    default: return FL_ERROR_IO;
    }
}

fl_status fl_error_from_errno(fl_error *error, int code, const char *doing) {
    char reason[128];
    fl_status status = status_of_errno(code);
    return FL_FAIL(error, status, "%s: %s", doing, strerror_r(code, reason, sizeof reason));
}

fl_status fl_error_copy(fl_error *error, const fl_error *source) {
    if (error)
        *error = *source;
    return source->status;
}

fl_status fl_options_merge(void *defaults, size_t size, const void *given, fl_error *error) {
    if (!given)
        return FL_OK;
    size_t given_size = *(const size_t *)given;
    if (given_size < sizeof given_size || given_size > size)
        return FL_REFUSE(
            error, "the options do not start from their FL_*_OPTIONS initialiser, or come from "
                   "a newer header than this library, version " FL_VERSION);
    memcpy(defaults, given, given_size);
    return FL_OK;
}
