#include "order/phased/past.h"

fl_phased_past fl_phased_past_at(const fl_order *order, const fl_position *position) {
    /* With buckets the past is the whole mix, because they take rows from all over the epoch. */
    int64_t rows = order->bucketing.buckets ? order->rows : fl_max(position->rows, 1);
    return (fl_phased_past){rows, fl_phases_digest(order->tree->phases, rows)};
}

fl_status fl_phased_past_match(fl_phased_past saved, const fl_order *order, fl_error *error) {
    long long rows = saved.rows;
    if (saved.rows > order->rows)
        return FL_REFUSE(error, "the state needs a mix of at least %lld rows, and this has %lld",
                         rows, (long long)order->rows);
    fl_phase_digests own = fl_phases_digest(order->tree->phases, saved.rows);
    if (own.weights != saved.digests.weights)
        return FL_REFUSE(error,
                         "the state is from a mix with other weights before row %lld; keep the old "
                         "weights up to there, give the new ones from row %lld on, and put any new "
                         "dataset at the end of the list",
                         rows, rows);
    if (own.data != saved.digests.data)
        return FL_REFUSE(error,
                         "the state is from other data: one of the datasets that the mix has used "
                         "so far has other files or rows, or another place in the list; add new "
                         "data as a dataset at the end, with no share before row %lld",
                         rows);
    return FL_OK;
}
