/* The store of hf://datasets/ paths, on the Hugging Face Hub or a mirror of it.
 *
 * A dataset's paths are pinned to a commit when it is opened, so its files can never change. The
 * Hub allows only a few thousand requests in five minutes, so ranges are read from the addresses
 * that it redirects to, and not through the Hub; see files.c. */
#include <string.h>

#include "base/hash.h"
#include "io/hub/internal.h"
#include "io/hub/settings.h"
#include "io/list.h"

/* A `query` is a call to the API, such as "tree/main?recursive=false". */
static fl_status send_request(fl_store *store, const char *path, const char *query,
                              fl_request request, fl_response *response, fl_error *error) {
    fl_hub_store *self = (fl_hub_store *)store;
    fl_hub_path parsed;
    FL_TRY(fl_hub_parse(path, &parsed, error));
    if (!query)
        return fl_hub_file_get(self, &parsed, request, response, error);
    fl_vector url = {0};
    fl_hub_add_endpoint(&url);
    fl_vector_print(&url, "/api/datasets/%s/%s", parsed.repository, query);
    request.url = url.data;
    fl_status status = fl_vector_check(&url, error);
    if (status == FL_OK)
        status = fl_hub_request(self, FL_HUB_API, false, request, response, error);
    fl_vector_free(&url);
    return status;
}

static fl_status describe(fl_store *store, const char *path, fl_entry *out, fl_error *error) {
    fl_hub_path parsed;
    FL_TRY(fl_hub_parse(path, &parsed, error));
    if (*parsed.file && path[strlen(path) - 1] != '/') {
        fl_status status = fl_http_store_stat(store, path, out, error);
        if (status == FL_OK)
            out->version = fl_hub_version(&parsed);
        if (status != FL_ERROR_NOT_FOUND)
            return status;
    }
    FL_TRY(fl_hub_list(store, path, NULL, error));
    *out = (fl_entry){.is_folder = true, .identity = fl_hash_text(1, path)};
    return FL_OK;
}

static const char *within_repository(const char *path) {
    fl_hub_path parsed;
    return fl_hub_parse(path, &parsed, NULL) == FL_OK ? parsed.file : path;
}

static uint64_t hash_endpoint(fl_store *store) {
    fl_vector url = {0};
    fl_hub_add_endpoint(&url);
    uint64_t hash = fl_hash_bytes(0, url.data, url.size);
    fl_vector_free(&url);
    return hash;
}

static fl_status init(fl_store *store, fl_error *error) {
    fl_http_store_init(store, send_request);
    return FL_OK;
}

static void destroy(fl_store *store) {
    fl_addresses_free(&((fl_hub_store *)store)->addresses);
    fl_http_store_destroy(store);
}

const fl_store_class fl_hub_store_class = {
    .schemes = {"hf"},
    .traits = FL_STORE_CAN_LIST | FL_STORE_HIGH_LATENCY | FL_STORE_HAS_VERSIONS,
    .size = sizeof(fl_hub_store),
    .init = init,
    .destroy = destroy,
    .within_root = within_repository,
    .pin = fl_hub_pin,
    .stat = describe,
    .list = fl_hub_list,
    .read = fl_http_store_read,
    .read_whole = fl_http_store_read_whole,
    .part_size = FL_HTTP_PART_SIZE,
    .most_reads = fl_http_most_connections,
    .uses_disk_cache = true,
    .hash_server = hash_endpoint,
};
