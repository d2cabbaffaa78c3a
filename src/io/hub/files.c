/* Reads a file in two steps. A request to the Hub's resolver, which is rate-limited, redirects to
 * the file's address. That address, which is usually signed and on another host, then serves every
 * range until it expires. */
#include <string.h>

#include "io/hub/internal.h"
#include "io/hub/settings.h"
#include "io/url.h"
#include "io/web/origin.h"

enum { MOST_REDIRECTS = 10 };

typedef struct resolution {
    fl_hub_store *store;
    const char *url; /* The file's URL at the resolver. */
    int64_t patience;
    fl_response *response;
} resolution;

static bool leads_to_resolver(const char *url) {
    return memmem(url, strcspn(url, "?"), "/resolve/", strlen("/resolve/")) != NULL;
}

static fl_status move(const resolution *self, const char *location, fl_address *address,
                      fl_error *error) {
    if (!location)
        return FL_FAIL(error, FL_ERROR_IO, "the server's redirect leads nowhere");
    fl_origin hub, next;
    FL_TRY(fl_url_follow(address->url.data, location, &address->url, error));
    FL_TRY(fl_origin_of(self->url, &hub, error));
    FL_TRY(fl_origin_of(address->url.data, &next, error));
    address->is_elsewhere |= !fl_origin_shares_secrets(&hub, &next);
    return FL_OK;
}

/* Asks the resolver at the address, and moves the address on if the answer is a redirect. The
 * request must have no Range, or the Hub signs an address that is good for only that range. */
static fl_status ask_resolver(const resolution *self, fl_address *address, fl_error *error) {
    fl_wanted_header location = {"Location"};
    fl_request request = {.url = address->url.data,
                          .patience = self->patience,
                          .is_head = true,
                          .is_exact_url = true,
                          .wanted_headers = &location,
                          .wanted_header_count = 1};
    fl_status status = fl_hub_request(self->store, FL_HUB_RESOLVER, address->is_elsewhere, request,
                                      self->response, error);
    address->worth_retrying = self->response->worth_retrying;
    /* A success has an empty body. */
    fl_buffer_release(self->response->body);
    self->response->body = NULL;
    if (status == FL_OK && self->response->status / 100 == 3)
        status = move(self, location.value.data, address, error);
    fl_vector_free(&location.value);
    return status;
}

/* One resolver redirects to another if the dataset has been renamed, or if the first is a mirror. A
 * resolver may also serve the file itself. */
static fl_status resolve(void *context, fl_address *address, fl_error *error) {
    const resolution *self = context;
    fl_vector_print(&address->url, "%s", self->url);
    FL_TRY(fl_vector_check(&address->url, error));
    for (int redirects = 0; redirects <= MOST_REDIRECTS; redirects++) {
        FL_TRY(ask_resolver(self, address, error));
        if (self->response->status / 100 != 3 || !leads_to_resolver(address->url.data))
            return FL_OK;
    }
    return FL_FAIL(error, FL_ERROR_IO, "there were more than %d redirects", MOST_REDIRECTS);
}

/* Gets an address that is newer than `address`, and sends the request there. */
static fl_status get_at_next_address(resolution *self, fl_address *address, fl_request request,
                                     bool *is_refused, fl_error *error) {
    fl_status status =
        fl_addresses_obtain(&self->store->addresses, self->url, resolve, self, address, error);
    self->response->worth_retrying = address->worth_retrying;
    FL_TRY(status);
    request.url = address->url.data;
    request.decodes_content = true;
    fl_hub_service service = leads_to_resolver(request.url) ? FL_HUB_RESOLVER : FL_HUB_CONTENT;
    status =
        fl_hub_request(self->store, service, address->is_elsewhere, request, self->response, error);
    *is_refused =
        status != FL_OK && self->response->status / 100 == 4 && !self->response->worth_retrying;
    /* The ETag depends on which host answers, so it is not the file's version. */
    self->response->version = 0;
    return status;
}

fl_status fl_hub_file_get(fl_hub_store *store, const fl_hub_path *path, fl_request request,
                          fl_response *response, fl_error *error) {
    fl_vector url = {0};
    fl_hub_add_endpoint(&url);
    fl_vector_print(&url, "/datasets/%s/resolve/", path->repository);
    fl_url_encode(&url, path->revision, "-._~");
    fl_vector_print(&url, "/");
    fl_url_encode(&url, path->file, "-._~/");
    resolution self = {store, url.data, request.patience, response};
    fl_address address = {0};
    bool is_refused = false;
    fl_status status = fl_vector_check(&url, error);
    if (status == FL_OK)
        status = get_at_next_address(&self, &address, request, &is_refused, error);
    /* A refusal is taken to mean that the address has expired. That needs no clock, and no
     * knowledge of how each host writes an expiry. */
    if (is_refused)
        status = get_at_next_address(&self, &address, request, &is_refused, error);
    fl_vector_free(&address.url);
    fl_vector_free(&url);
    return status;
}
