/* A fed batch has rows that the caller chose, as the sampler of a torch DataLoader does.
 *
 * The batches to come are unknown, and a step list is immutable. Each fed batch is therefore an
 * epoch of its own, with one step, and fl_epoch_append joins those epochs into a chain. They all
 * have the number 0, since they are parts of one pass. */
#pragma once

#include "order/order.h"

/* `rows` are numbers below the order's `rows`. A row's random key depends on `key`, on the row and
 * on its slot, so a row that comes twice gets two keys. */
FL_CHECKED fl_status fl_fed_batch_create(const fl_order *order, const int64_t *rows, int64_t count,
                                         uint64_t key, fl_epoch **out, fl_error *error);
