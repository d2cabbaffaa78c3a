#include "io/s3/folders.h"

#include <string.h>

#include "base/hash.h"
#include "io/retry.h"
#include "io/s3/address.h"
#include "io/s3/page.h"
#include "io/url.h"
#include "io/web/http_store.h"

enum { MOST_RETRIES_OF_SHORT_PAGE = 8 };

typedef struct listing {
    fl_store *store;
    const char *folder, *prefix;
    const fl_lister *lister;
    fl_vector token; /* Asks for the next page. It is empty at the start and at the end. */
} listing;

/* A server begins to send a page before it has found all of the keys. If the server then fails, the
 * response can be complete although its XML is not. */
static fl_status list_page(void *context, fl_retry_advice *advice, fl_error *error) {
    listing *self = context;
    fl_vector query = {0};
    if (self->token.size > 0) {
        fl_vector_print(&query, "continuation-token=");
        fl_url_encode(&query, self->token.data, "-._~");
        fl_vector_print(&query, "&");
    }
    fl_vector_print(&query, "delimiter=%%2F&encoding-type=url&list-type=2&%sprefix=",
                    self->lister ? "" : "max-keys=2&");
    fl_url_encode(&query, self->prefix, "-._~");
    fl_response response = {0};
    fl_status status = fl_vector_check(&query, error);
    if (status == FL_OK)
        status = fl_http_store_get(self->store, self->folder, query.data, (fl_request){0},
                                   &response, error);
    if (status == FL_OK)
        status = fl_s3_page_read((fl_bytes){response.body->data, response.body->size}, self->prefix,
                                 self->lister, &self->token, error);
    fl_buffer_release(response.body);
    fl_vector_free(&query);
    if (status != FL_NEED_INPUT)
        return status;
    *advice = (fl_retry_advice){.worth_retrying = true, .most_retries = MOST_RETRIES_OF_SHORT_PAGE};
    return FL_FAIL(error, FL_ERROR_IO, "the listing was cut short");
}

fl_status fl_s3_list(fl_store *store, const char *folder, const fl_lister *lister,
                     fl_error *error) {
    fl_s3_path path;
    FL_TRY(fl_s3_parse(folder, &path, error));
    fl_vector prefix = {0};
    size_t length = strlen(path.key);
    fl_vector_print(&prefix, "%s%s", path.key,
                    length > 0 && path.key[length - 1] != '/' ? "/" : "");
    listing self = {.store = store,
                    .folder = folder,
                    .prefix = prefix.size > 0 ? prefix.data : "",
                    .lister = lister};
    fl_status status = fl_vector_check(&prefix, error);
    for (bool more = status == FL_OK; more; more = status == FL_OK && self.token.size > 0)
        status = fl_retry(store, folder, list_page, &self, error);
    fl_vector_free(&self.token);
    fl_vector_free(&prefix);
    return status;
}

fl_status fl_s3_stat(fl_store *store, const char *path, fl_entry *out, fl_error *error) {
    fl_s3_path parsed;
    FL_TRY(fl_s3_parse(path, &parsed, error));
    if (*parsed.key && path[strlen(path) - 1] != '/') {
        fl_status status = fl_http_store_stat(store, path, out, error);
        if (status != FL_ERROR_NOT_FOUND && status != FL_ERROR_PERMISSION)
            return status;
        /* If reading was forbidden and the path is no folder either, that refusal is reported. */
        fl_status listed =
            fl_s3_list(store, path, NULL, status == FL_ERROR_NOT_FOUND ? error : NULL);
        if (listed != FL_OK)
            return status == FL_ERROR_NOT_FOUND ? listed : status;
    } else {
        FL_TRY(fl_s3_list(store, path, NULL, error));
    }
    *out = (fl_entry){.is_folder = true, .identity = fl_hash_text(1, path)};
    return FL_OK;
}
