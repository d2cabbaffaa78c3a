#include "io/s3/objects.h"

#include "io/retry.h"
#include "io/web/http_store.h"

/* The pauses add up to about 5 s for a listed object, and to 0.3 s for any other. An object that
 * was never listed may not exist, which is also a 403 to a user who may not list the bucket. */
enum { MOST_RETRIES_IF_LISTED = 8, MOST_RETRIES_IF_UNLISTED = 4 };

typedef struct object_read {
    fl_store *store;
    fl_object object;
    /* For a range of a listed object: */
    int64_t offset;
    void *data;
    size_t size;
    /* For the whole of any other object: */
    fl_budget *budget;
    fl_buffer **whole;
} object_read;

static fl_status attempt_read(void *context, fl_retry_advice *advice, fl_error *error) {
    const object_read *self = context;
    const char *path = self->object.path;
    fl_status status =
        self->whole ? fl_http_store_read_whole(self->store, path, self->budget, self->whole, error)
                    : fl_http_store_read(self->store, self->object, self->offset, self->data,
                                         self->size, error);
    advice->worth_retrying =
        status == FL_ERROR_PERMISSION && fl_server_has_answered(self->store, path);
    advice->most_retries = self->whole ? MOST_RETRIES_IF_UNLISTED : MOST_RETRIES_IF_LISTED;
    return status;
}

fl_status fl_s3_read(fl_store *store, fl_object object, int64_t offset, void *data, size_t size,
                     fl_error *error) {
    object_read read = {
        .store = store, .object = object, .offset = offset, .data = data, .size = size};
    return fl_retry(store, object.path, attempt_read, &read, error);
}

fl_status fl_s3_read_whole(fl_store *store, const char *path, fl_budget *budget, fl_buffer **out,
                           fl_error *error) {
    object_read read = {.store = store, .object.path = path, .budget = budget, .whole = out};
    return fl_retry(store, path, attempt_read, &read, error);
}
