/* Decides which mixes can go on from a phased mix's state: those that agree with it on every row
 * that has been handed over. The state holds digests of that part of the mix, where other states
 * hold the identity of all their data. */
#pragma once

#include "order/order.h"

typedef struct fl_phased_past {
    int64_t rows; /* The digests cover this many rows from the start of the mix. */
    fl_phase_digests digests;
} fl_phased_past;

/* The root of the order's tree must be a phased mix. */
fl_phased_past fl_phased_past_at(const fl_order *order, const fl_position *position);
/* Refuses an order whose mix has another past, and says how it differs. */
FL_CHECKED fl_status fl_phased_past_match(fl_phased_past saved, const fl_order *order,
                                          fl_error *error);
