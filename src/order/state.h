/* Saves and restores a loader's position as JSON. The state is small, and is the same on every
 * rank. Users keep these states, so every later release must be able to read them.
 *
 * Versions 1 and 2 have the same keys. A state has version 2 if its epoch follows a revised tree
 * (see shuffle_tree.h), which release 0.1.0 did not have. A state has version 3 if its order has
 * buckets. It then has their hash too, and its "worlds" are bucket spans (see buckets/spans.h).
 *
 * The state of a phased mix has the digests of phased/past.h, as "data", "weights" and "digested".
 * At the start of an epoch it also has, as "ended", the state at the end of the epoch before. */
#pragma once

#include "order/order.h"

const char *fl_shuffle_name(fl_shuffle shuffle);

/* Sets `*json` to the state, which the caller must free. `data` is a hash that identifies the
 * dataset's rows. It does not change when the same files are moved elsewhere. */
FL_CHECKED fl_status fl_state_write(const fl_order *order, uint64_t data,
                                    const fl_position *position, char **json, fl_error *error);

/* Which states a loader accepts. */
typedef struct fl_state_terms {
    uint64_t data; /* As for fl_state_write. */
    /* The state may have either a global or a window shuffle, and the order takes that mode. */
    bool any_shuffle;
    /* A state at the start of an epoch may have any shuffle and seed. The order then keeps its own
     * shuffle and seed. */
    bool any_order_at_start;
} fl_state_terms;

/* Reads a state into `position`, and gives `order` the saved window size. A state is refused if it
 * comes from other data or, unless the terms allow that, from another seed or shuffle mode. */
FL_CHECKED fl_status fl_state_read(const char *json, const fl_state_terms *terms, fl_order *order,
                                   fl_position *position, fl_error *error);
