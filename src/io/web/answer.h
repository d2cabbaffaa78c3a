/* Reads a response as its lines and bytes arrive, and decides whether it holds what was asked for.
 * Nothing here knows libcurl. */
#pragma once

#include "io/web/http.h"

typedef struct fl_answer {
    const fl_request *request;
    fl_response *response;
    fl_vector *location; /* Receives the Location header. */

    int64_t content_length; /* -1 if the response does not state it. */
    int64_t at;             /* The offset in the object of the next byte to arrive. */
    int64_t received;       /* The bytes that have been kept. */
    fl_label codings;       /* The Content-Encoding. */
    bool has_etag, has_range;
    bool has_all_headers;
    bool has_enough;   /* True if the transfer was stopped because nothing more is needed. */
    fl_error *failure; /* Says why the transfer was stopped, if not for that reason. */
} fl_answer;

/* Forgets everything that has been read. The caller has set the three pointers at the top, and
 * `failure`. */
void fl_answer_begin(fl_answer *self);
/* These return false if the transfer must stop. A line has no line break at its end. */
bool fl_answer_add_line(fl_answer *self, const char *line);
bool fl_answer_add_bytes(fl_answer *self, const char *bytes, int64_t size);
/* Completes the response, once the transfer has ended well or has had enough. */
FL_CHECKED fl_status fl_answer_finish(fl_answer *self, fl_error *error);
