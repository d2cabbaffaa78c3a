#include "io/web/refusal.h"

#include <stdio.h>
#include <string.h>

#define WORD_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-"

bool fl_is_refusal(const fl_response *response) {
    return response->status / 100 != 2 && response->status != 416;
}

fl_label fl_refusal_word(const fl_response *response, const char *tag) {
    fl_label word = {""};
    const char *start = strstr(response->error_body, tag);
    if (start) {
        start += strlen(tag);
        snprintf(word.text, sizeof word.text, "%.*s", (int)strspn(start, WORD_LETTERS), start);
    }
    return word;
}

fl_status fl_refusal_explain(fl_response *response, fl_error *error) {
    long status = response->status;
    fl_label code = fl_refusal_word(response, "<Code>");
    /* MinIO answers 499 ClientDisconnected to the requests that are under way when it stops. */
    response->worth_retrying = status == 408 || status == 429 || (status >= 500 && status != 501) ||
                               strcmp(code.text, "RequestTimeout") == 0 ||
                               strcmp(code.text, "ClientDisconnected") == 0;
    response->is_unreachable = response->worth_retrying;
    /* An expired token is not the row's fault, so it must not be reported as bad data. */
    fl_status kind =
        response->worth_retrying || strstr(code.text, "Token") ? FL_ERROR_IO : FL_ERROR_DATA;
    if (status == 404 || status == 410)
        kind = FL_ERROR_NOT_FOUND;
    else if (status == 401 || status == 403)
        kind = FL_ERROR_PERMISSION;
    return FL_FAIL(error, kind, "the server answered %ld%s%s", status, *code.text ? " " : "",
                   code.text);
}
