/* Requests for links that may well be dead, as those in a list scraped from the web are.
 *
 * Such a request gives up early: it has few retries, and a slow drip counts as a stall. It is not
 * sent at all if its host is known to be dead; see hosts.h. A dead host is probed now and then on a
 * thread that no row waits for, so its links work again soon after it has come back. */
#pragma once

#include "io/web/http.h"
#include "io/web/origin.h"

/* What is known about the hosts of one list. Any thread may use it, in forked children too. */
typedef struct fl_links fl_links;

/* A link is retried at most `retries` times, and never more than twice. */
FL_CHECKED fl_status fl_links_create(int64_t retries, fl_links **out, fl_error *error);
/* Stops the probes. `links` may be NULL. */
void fl_links_close(fl_links *links);

/* Is like fl_transfer for a request whose `links` is set, but retries. If the server cannot be
 * reached, or goes on answering with a temporary error, it fails with FL_UNREACHABLE. */
FL_CHECKED fl_status fl_links_transfer(const fl_request *request, const fl_origin *origin,
                                       fl_vector *location, fl_response *response, fl_error *error);
