/* One request to one server and its response, on a connection from the pool. */
#pragma once

#include "io/web/http.h"
#include "io/web/origin.h"

/* Is like fl_http_get, but follows no redirect. `origin` is that of the request's URL. `location`
 * is emptied, and receives the response's Location header as it was sent. */
FL_CHECKED fl_status fl_transfer(const fl_request *request, const fl_origin *origin,
                                 fl_vector *location, fl_response *response, fl_error *error);
