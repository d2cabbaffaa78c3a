/* The base of every store that reads objects with HTTP GET.
 *
 * Such a store supplies one function, which sends a request for a path. This base adds retries, and
 * builds stat, read and read_whole on that function, in a form that a class can name directly. */
#pragma once

#include "base/numbers.h"
#include "io/store.h"
#include "io/web/http.h"

/* One connection to an object store gives about 100 MB/s, so longer ranges are read in parts. */
#define FL_HTTP_PART_SIZE (8 * FL_MIB)

/* Makes one attempt. It adds the URL and any credentials to `request`, calls fl_http_get, and turns
 * a refusal into an error with fl_refusal_explain. `query` is NULL in a request for an object.
 * Otherwise it is what the store's own listing code passed to fl_http_store_get. */
typedef fl_status fl_http_send(fl_store *store, const char *path, const char *query,
                               fl_request request, fl_response *response, fl_error *error);

/* The first member of the store's own struct. */
typedef struct fl_http_store {
    fl_store base;
    fl_http_send *send;
} fl_http_store;

/* The class's init calls this before anything that can fail. */
void fl_http_store_init(fl_store *store, fl_http_send *send);
void fl_http_store_destroy(fl_store *store);

/* Sends the request, and retries it for as long as that may help. `request` need only say where
 * the body goes. On success the response's status is 2xx, or 416 if a range lies past the end. */
FL_CHECKED fl_status fl_http_store_get(fl_store *store, const char *path, const char *query,
                                       fl_request request, fl_response *response, fl_error *error);

/* Describes an object. It never reports a folder. */
FL_CHECKED fl_status fl_http_store_stat(fl_store *store, const char *path, fl_entry *out,
                                        fl_error *error);
FL_CHECKED fl_status fl_http_store_read(fl_store *store, fl_object object, int64_t offset,
                                        void *data, size_t size, fl_error *error);
FL_CHECKED fl_status fl_http_store_read_whole(fl_store *store, const char *path, fl_budget *budget,
                                              fl_buffer **out, fl_error *error);
