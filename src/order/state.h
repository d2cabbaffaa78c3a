/* Saves and restores a loader's position as JSON. The state is small, and is the same on every
 * rank. Users keep these states, so every later release must be able to read version 1. */
#pragma once

#include "order/order.h"

const char *fl_shuffle_name(fl_shuffle shuffle);

/* Sets `*json` to the state, which the caller must free. `data` is a hash that identifies the
 * dataset's rows. It does not change when the same files are moved elsewhere. */
FL_CHECKED fl_status fl_state_write(const fl_order *order, uint64_t data,
                                    const fl_position *position, char **json, fl_error *error);

/* Reads a state into `position`. A state is refused if it comes from other data, another seed or
 * another shuffle mode.
 *
 * The call also updates `order`, which takes the saved window size. If `any_shuffle` is true and
 * the state was saved with a global or window shuffle, `order` takes that mode too. */
FL_CHECKED fl_status fl_state_read(const char *json, uint64_t data, bool any_shuffle,
                                   fl_order *order, fl_position *position, fl_error *error);
