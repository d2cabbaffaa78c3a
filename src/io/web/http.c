/* Follows redirects. libcurl could do that, but it would send every header except Authorization and
 * Cookie to whichever host a redirect names. */
#include "io/web/http.h"

#include "io/web/links/links.h"
#include "io/web/transfer.h"

enum { MOST_REDIRECTS = 10 };

typedef struct journey {
    fl_request request; /* Its URL and headers are those of the next transfer. */
    fl_origin first, origin;
    fl_vector url, location;
} journey;

static bool is_redirect(const journey *self, const fl_response *response) {
    return response->status / 100 == 3 && response->status != 304 && self->location.size > 0;
}

static fl_status move_on(journey *self, fl_error *error) {
    fl_status status = fl_url_follow(self->request.url, self->location.data, &self->url, error);
    if (status != FL_OK) {
        fl_error_prefix(error, "in the server's redirect");
        return status;
    }
    self->request.url = self->url.data;
    return fl_origin_of(self->request.url, &self->origin, error);
}

static fl_status send_next(journey *self, fl_response *response, fl_error *error) {
    const fl_request *request = &self->request;
    return request->links
               ? fl_links_transfer(request, &self->origin, &self->location, response, error)
               : fl_transfer(request, &self->origin, &self->location, response, error);
}

static fl_status travel(journey *self, fl_response *response, fl_error *error) {
    fl_request *request = &self->request;
    FL_TRY(fl_origin_of(request->url, &self->first, error));
    self->origin = self->first;
    for (int redirects = 0; redirects <= MOST_REDIRECTS; redirects++) {
        FL_TRY(send_next(self, response, error));
        if (request->is_exact_url || !is_redirect(self, response))
            return FL_OK;
        FL_TRY(move_on(self, error));
        /* The headers stay behind for good, even if a later redirect leads back. */
        if (!fl_origin_shares_secrets(&self->first, &self->origin))
            request->header_count = 0;
    }
    return FL_FAIL(error, FL_ERROR_DATA, "there were more than %d redirects", MOST_REDIRECTS);
}

fl_status fl_http_get(const fl_request *request, fl_response *response, fl_error *error) {
    *response = (fl_response){.object_size = -1};
    journey self = {.request = *request};
    fl_status status = travel(&self, response, error);
    if (!fl_origin_shares_secrets(&self.first, &self.origin))
        response->redirected_to = self.origin;
    fl_vector_free(&self.url);
    fl_vector_free(&self.location);
    return status;
}
