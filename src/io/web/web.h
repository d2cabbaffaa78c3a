/* What the storage needs from the store of web servers, beyond its class. */
#pragma once

#include "io/store.h"

/* `arguments` is the JSON that the store was configured with, and is owned by the caller. It may be
 * replaced by a text that holds no secret. */
FL_CHECKED fl_status fl_web_store_withhold_secrets(const fl_store *web, char **arguments,
                                                   fl_error *error);

/* Makes a second store with the options and headers of `web`, which must outlive it. Its read_whole
 * treats paths as links that may be dead; see links.h. The caller destroys and frees the store, on
 * failure too. */
FL_CHECKED fl_status fl_web_store_for_links(const fl_store *web, fl_store **out, fl_error *error);
