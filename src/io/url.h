/* Percent-encoding, and the parts of a URL's query that sign the URL. */
#pragma once

#include "base/vector.h"

/* Adds `text` to `out`. Every byte is written as %XX, except letters, digits and the characters in
 * `kept`. */
void fl_url_encode(fl_vector *out, const char *text, const char *kept);
/* Replaces each %XX in `text` with its byte, in place. */
void fl_url_decode(char *text, bool plus_is_space);
/* Adds a server's URL to `out` without any final slashes, so that a path can follow it. */
void fl_url_add_endpoint(fl_vector *out, const char *endpoint);

/* Whether the query is that of a presigned URL, from AWS, Google Cloud or Azure. */
bool fl_query_is_signed(const char *query);
/* Whether the "name=value" at the start of `parameter` belongs to such a URL's signature. */
bool fl_parameter_is_signature(const char *parameter);
