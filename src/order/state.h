/* A loader's position as JSON. Users keep these, so every later release must read version 1. */
#pragma once

#include "order/order.h"

const char *fl_shuffle_name(fl_shuffle shuffle);

/* `data` identifies the rows: the same files elsewhere have the same value. */
FL_CHECKED fl_status fl_state_write(const fl_order *order, uint64_t data,
                                    const fl_position *position, char **json, fl_error *error);

/* Refuses a state of other data or another order. It gives `order` the saved window and, if
 * `any_shuffle` lets it choose between global and window, the saved mode. */
FL_CHECKED fl_status fl_state_read(const char *json, uint64_t data, bool any_shuffle,
                                   fl_order *order, fl_position *position, fl_error *error);
