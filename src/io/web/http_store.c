#include "io/web/http_store.h"

#include "base/clock.h"
#include "io/retry.h"

void fl_http_store_init(fl_store *store, fl_http_send *send) {
    ((fl_http_store *)store)->send = send;
    fl_http_join();
}

void fl_http_store_destroy(fl_store *store) { fl_http_leave(); }

typedef struct exchange {
    fl_http_store *store;
    const char *path, *query;
    fl_request request;
    fl_response *response;
} exchange;

static fl_status attempt_exchange(void *context, fl_retry_advice *advice, fl_error *error) {
    const exchange *self = context;
    fl_response *response = self->response;
    *response = (fl_response){0};
    fl_status status = self->store->send(&self->store->base, self->path, self->query, self->request,
                                         response, error);
    if (status == FL_OK && response->status == 416 && !self->request.data)
        return FL_FAIL(error, FL_ERROR_DATA, "the server answered 416");
    *advice = (fl_retry_advice){.worth_retrying = response->worth_retrying,
                                .least_pause = response->retry_after};
    return status;
}

fl_status fl_http_store_get(fl_store *store, const char *path, const char *query,
                            fl_request request, fl_response *response, fl_error *error) {
    request.patience = (int64_t)(store->options->timeout * FL_SECOND);
    exchange self = {.store = (fl_http_store *)store,
                     .path = path,
                     .query = query,
                     .request = request,
                     .response = response};
    return fl_retry(store, path, attempt_exchange, &self, error);
}

/* This asks for the first byte instead of sending HEAD. A presigned URL does not allow HEAD, and
 * the response to a HEAD has no body to say what is wrong. */
fl_status fl_http_store_stat(fl_store *store, const char *path, fl_entry *out, fl_error *error) {
    uint8_t first;
    fl_request request = {.data = &first, .length = 1};
    fl_response response;
    FL_TRY(fl_http_store_get(store, path, NULL, request, &response, error));
    if (response.status != 416 && response.object_size < 0)
        return FL_FAIL(error, FL_ERROR_IO, "the server does not say how large it is");
    *out = (fl_entry){.size = response.status == 416 ? 0 : response.object_size,
                      .version = response.version};
    return FL_OK;
}

static fl_status check_unchanged(fl_object object, const fl_response *response, fl_error *error) {
    bool resized = response->status == 416 ||
                   (response->object_size >= 0 && response->object_size != object.size);
    if (resized || (object.version && response->version && object.version != response->version))
        return FL_FAIL(error, FL_ERROR_DATA, "the object has been replaced since it was listed");
    return FL_OK;
}

fl_status fl_http_store_read(fl_store *store, fl_object object, int64_t offset, void *data,
                             size_t size, fl_error *error) {
    if (size == 0)
        return FL_OK;
    fl_request request = {.data = data, .offset = offset, .length = (int64_t)size};
    fl_response response;
    FL_TRY(fl_http_store_get(store, object.path, NULL, request, &response, error));
    /* A listing gives only an object's stored size, so a range is a range of the stored bytes.
     * Those must not be passed off as the file to a reader that cannot inflate them. */
    if (response.is_gzipped && !object.accepts_gzip)
        return FL_FAIL(error, FL_ERROR_DATA,
                       "it is stored with Content-Encoding: gzip, so it cannot be read in ranges; "
                       "fetch it with Download, or upload it without compression");
    return check_unchanged(object, &response, error);
}

fl_status fl_http_store_read_whole(fl_store *store, const char *path, fl_budget *budget,
                                   fl_buffer **out, fl_error *error) {
    fl_request request = {.budget = budget, .is_download = true};
    fl_response response;
    FL_TRY(fl_http_store_get(store, path, NULL, request, &response, error));
    *out = response.body;
    return FL_OK;
}
