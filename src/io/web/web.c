/* The store of http:// and https:// URLs, on any web server. It sends the user's headers, and no
 * credentials of its own. */
#include "io/web/web.h"

#include <stdlib.h>

#include "base/clock.h"
#include "io/list.h"
#include "io/url.h"
#include "io/web/headers.h"
#include "io/web/http_store.h"
#include "io/web/links/links.h"
#include "io/web/refusal.h"

/* These have a meaning in a URL, or are safe in one. "%" is kept so that a URL that is already
 * encoded is not encoded twice. */
#define URL_PUNCTUATION "!#$%&'()*+,-./:;=?@[]_~"

/* Raising this number makes the disk cache fetch again every file that has no ETag. Release 0.1.0
 * kept encoded and partial answers as if they were the file. */
enum { DISK_CACHE_VERSION = 1 };

typedef struct web_store {
    fl_http_store http;
    fl_header_templates headers;
    fl_links *links; /* Set only by fl_web_store_for_links. */
} web_store;

/* Without this, a failure would seem to be that of the server in the user's URL. */
static void explain_redirect(const fl_response *response, bool had_headers, fl_error *error) {
    const fl_origin *server = &response->redirected_to;
    if (!*server->host)
        return;
    fl_error_append(error, ", after a redirect to %s:%ld", server->host, server->port);
    if (had_headers && error->status == FL_ERROR_PERMISSION)
        fl_error_append(error, ", which is not sent the storage's headers");
}

static fl_status send_request(fl_store *store, const char *path, const char *query,
                              fl_request request, fl_response *response, fl_error *error) {
    fl_vector url = {0};
    fl_filled_headers filled = {0};
    fl_url_encode(&url, path, URL_PUNCTUATION);
    fl_status status = fl_vector_check(&url, error);
    if (status == FL_OK)
        status = fl_headers_fill(&((web_store *)store)->headers, &filled, error);
    request.url = url.data;
    request.headers = filled.headers.data;
    request.header_count = FL_VECTOR_COUNT(&filled.headers, fl_http_header);
    request.decodes_content = true;
    if (status == FL_OK)
        status = fl_http_get(&request, response, error);
    fl_filled_headers_free(&filled);
    fl_vector_free(&url);
    if (status == FL_OK && fl_is_refusal(response))
        status = fl_refusal_explain(response, error);
    if (status != FL_OK)
        explain_redirect(response, request.header_count > 0, error);
    return status;
}

static fl_status read_whole(fl_store *store, const char *path, fl_budget *budget, fl_buffer **out,
                            fl_error *error) {
    fl_links *links = ((web_store *)store)->links;
    if (!links)
        return fl_http_store_read_whole(store, path, budget, out, error);
    fl_request request = {.patience = (int64_t)(store->options->timeout * FL_SECOND),
                          .budget = budget,
                          .is_download = true,
                          .links = links};
    fl_response response = {0};
    FL_TRY(send_request(store, path, NULL, request, &response, error));
    if (!response.body)
        return fl_refusal_explain(&response, error);
    *out = response.body;
    return FL_OK;
}

static fl_status init(fl_store *store, fl_error *error) {
    fl_http_store_init(store, send_request);
    return FL_OK;
}

static fl_status configure(fl_store *store, fl_arguments *arguments, fl_error *error) {
    return fl_headers_read(arguments, &((web_store *)store)->headers, error);
}

static void destroy(fl_store *store) {
    fl_links_close(((web_store *)store)->links);
    fl_http_store_destroy(store);
}

static uint64_t hash_server(fl_store *store) {
    return DISK_CACHE_VERSION + fl_headers_hash(&((const web_store *)store)->headers);
}

fl_status fl_web_store_withhold_secrets(const fl_store *web, char **arguments, fl_error *error) {
    return fl_headers_withhold_secrets(&((const web_store *)web)->headers, arguments, error);
}

fl_status fl_web_store_for_links(const fl_store *web, fl_store **out, fl_error *error) {
    web_store *self = calloc(1, sizeof *self);
    if (!self)
        return FL_OUT_OF_MEMORY(error);
    *out = &self->http.base;
    **out = (fl_store){.class = web->class, .options = web->options};
    fl_http_store_init(*out, send_request);
    self->headers = ((const web_store *)web)->headers;
    return fl_links_create(web->options->retries, &self->links, error);
}

static fl_status refuse_to_list(fl_store *store, const char *folder, const fl_lister *lister,
                                fl_error *error) {
    return FL_REFUSE(error, "a web server cannot be listed; name the files");
}

const fl_store_class fl_web_store_class = {
    .schemes = {"http", "https"},
    .traits = FL_STORE_HIGH_LATENCY | FL_STORE_HAS_VERSIONS | FL_STORE_PATH_HAS_QUERY,
    .size = sizeof(web_store),
    .init = init,
    .configure = configure,
    .destroy = destroy,
    .stat = fl_http_store_stat,
    .list = refuse_to_list,
    .read = fl_http_store_read,
    .read_whole = read_whole,
    .part_size = FL_HTTP_PART_SIZE,
    .most_reads = fl_http_most_connections,
    .uses_disk_cache = true,
    .hash_server = hash_server,
};
