/* The headers that the user gives for web servers.
 *
 * In a value, "$NAME" and "${NAME}" stand for an environment variable, and "$$" for a dollar sign.
 * Variables are read for each request, so only their names are ever stored. No message quotes a
 * value. */
#pragma once

#include "arguments/arguments.h"
#include "io/web/http.h"

/* The strings are borrowed from the arguments. */
typedef struct fl_header_templates {
    fl_names names, values;
} fl_header_templates;

/* Takes the argument `headers`, and refuses any header that cannot be sent. */
FL_CHECKED fl_status fl_headers_read(fl_arguments *arguments, fl_header_templates *out,
                                     fl_error *error);
/* `json` is the text of the arguments that the templates came from, and is owned by the caller. If
 * it spells out a credential, it is replaced by a text that only says which header had one. */
FL_CHECKED fl_status fl_headers_withhold_secrets(const fl_header_templates *templates, char **json,
                                                 fl_error *error);
/* Hashes the headers, which may choose what a server sends. A credential's variables are not filled
 * in, so that a renewed token has the same hash. */
uint64_t fl_headers_hash(const fl_header_templates *templates);

typedef struct fl_filled_headers {
    fl_vector headers; /* Of fl_http_header. */
    fl_strings values;
} fl_filled_headers;

/* Fills in the variables. The caller zeroes `out` at first, and frees it on failure too. */
FL_CHECKED fl_status fl_headers_fill(const fl_header_templates *templates, fl_filled_headers *out,
                                     fl_error *error);
void fl_filled_headers_free(fl_filled_headers *filled);
