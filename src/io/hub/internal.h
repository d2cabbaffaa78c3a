/* The state of the Hub's store, and the functions that its files share. */
#pragma once

#include "io/hub/addresses.h"
#include "io/hub/path.h"
#include "io/web/http_store.h"

/* The Hub limits each of its two services separately. The hosts that it redirects to are not
 * limited. */
typedef enum fl_hub_service {
    FL_HUB_API,
    FL_HUB_RESOLVER,
    FL_HUB_CONTENT,
    FL_HUB_SERVICES
} fl_hub_service;

typedef struct fl_hub_limit {
    _Atomic int64_t closed_until; /* The value of fl_now before which no request is allowed. */
    _Atomic int64_t allowed;      /* How many of the store's requests the limit has let through. */
} fl_hub_limit;

typedef struct fl_hub_store {
    fl_http_store http;
    fl_addresses addresses;
    fl_hub_limit limits[FL_HUB_SERVICES];
} fl_hub_store;

/* ---- requests.c */

/* Makes one attempt at `request`, which has its URL and at most one wanted header. It first waits
 * for the service's rate limit, and adds the user's token unless `is_elsewhere`. A refusal becomes
 * an error. A redirect is no refusal if the request has `is_exact_url`. */
FL_CHECKED fl_status fl_hub_request(fl_hub_store *store, fl_hub_service service, bool is_elsewhere,
                                    fl_request request, fl_response *response, fl_error *error);

/* ---- files.c */

/* Makes one attempt to read a file, which it resolves first if need be. */
FL_CHECKED fl_status fl_hub_file_get(fl_hub_store *store, const fl_hub_path *path,
                                     fl_request request, fl_response *response, fl_error *error);

/* ---- tree.c */

/* The version of every file at the path's revision, or 0 if that revision is not a commit. */
uint32_t fl_hub_version(const fl_hub_path *path);
/* The class's `list`. If `lister` is NULL, it only checks that the folder exists. */
FL_CHECKED fl_status fl_hub_list(fl_store *store, const char *folder, const fl_lister *lister,
                                 fl_error *error);
/* The class's `pin`. */
FL_CHECKED fl_status fl_hub_pin(fl_store *store, char **path, fl_strings *pins, fl_error *error);
