/* Remembers the address from which each file's bytes are served, so that a file is resolved once
 * however many threads read it. The addresses that were used least recently are forgotten when the
 * table is full. A forked child keeps its parent's addresses. */
#pragma once

#include "base/list.h"
#include "base/vector.h"

typedef struct fl_address {
    fl_vector url;       /* It may be signed, so it must appear in no message. */
    bool is_elsewhere;   /* True if a redirect has left the Hub. The token must then stay behind. */
    int64_t serial;      /* Tells this address from the file's earlier and later ones. Never 0. */
    bool worth_retrying; /* After a failed resolve, true if its cause may pass. */
} fl_address;

/* A zeroed table is ready for use. One lock in addresses.c guards every table. */
typedef struct fl_addresses {
    struct fl_known_address **chains;
    fl_link by_use;
    int64_t count, serials;
} fl_addresses;

/* Sets the address's `url` and `is_elsewhere`, or on failure its `worth_retrying`. */
typedef fl_status fl_resolver(void *context, fl_address *out, fl_error *error);

/* Gives the address of the file that `key` names. If none is known, one thread calls `resolve`
 * while any others wait for it and share its result.
 *
 * On the first call `address` must be zeroed. If that address is refused, call again with it to get
 * a newer one. The caller frees address->url, on failure too. */
FL_CHECKED fl_status fl_addresses_obtain(fl_addresses *table, const char *key, fl_resolver *resolve,
                                         void *context, fl_address *address, fl_error *error);
void fl_addresses_free(fl_addresses *table);
