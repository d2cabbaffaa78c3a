/* The store of http:// and https:// URLs, on any web server. It sends no credentials of its own. */
#include "io/list.h"
#include "io/url.h"
#include "io/web/http_store.h"
#include "io/web/refusal.h"

/* These have a meaning in a URL, or are safe in one. "%" is kept so that a URL that is already
 * encoded is not encoded twice. */
#define URL_PUNCTUATION "!#$%&'()*+,-./:;=?@[]_~"

static fl_status send_request(fl_store *store, const char *path, const char *query,
                              fl_request request, fl_response *response, fl_error *error) {
    fl_vector url = {0};
    fl_url_encode(&url, path, URL_PUNCTUATION);
    request.url = url.data;
    request.decodes_content = true;
    fl_status status = fl_vector_check(&url, error);
    if (status == FL_OK)
        status = fl_http_get(&request, response, error);
    fl_vector_free(&url);
    return status == FL_OK && fl_is_refusal(response) ? fl_refusal_explain(response, error)
                                                      : status;
}

static fl_status init(fl_store *store, fl_error *error) {
    fl_http_store_init(store, send_request);
    return FL_OK;
}

static fl_status refuse_to_list(fl_store *store, const char *folder, const fl_lister *lister,
                                fl_error *error) {
    return FL_REFUSE(error, "a web server cannot be listed; name the files");
}

const fl_store_class fl_web_store_class = {
    .schemes = {"http", "https"},
    .traits = FL_STORE_HIGH_LATENCY | FL_STORE_HAS_VERSIONS | FL_STORE_PATH_HAS_QUERY,
    .size = sizeof(fl_http_store),
    .init = init,
    .destroy = fl_http_store_destroy,
    .stat = fl_http_store_stat,
    .list = refuse_to_list,
    .read = fl_http_store_read,
    .read_whole = fl_http_store_read_whole,
    .part_size = FL_HTTP_PART_SIZE,
    .most_reads = fl_http_most_connections,
    .uses_disk_cache = true,
};
