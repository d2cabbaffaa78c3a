#include "engine/bundles.h"

#include "base/clock.h"
#include "base/numbers.h"

/* A batch is finished at most this much later than it would be without bundles. */
#define TIME_OF_BUNDLE (5 * FL_MILLISECOND)

/* A row's time is a moving average, in which the latest bundle has a weight of 1 / SMOOTHING. */
enum { SMOOTHING = 8 };

/* If two threads note a time at once, one update may be lost. That does no harm. */
void fl_row_time_note(fl_row_time *time, int64_t rows, int64_t nanoseconds) {
    int64_t before = atomic_load_explicit(time, memory_order_relaxed);
    int64_t latest = fl_max(nanoseconds / rows, 1);
    atomic_store_explicit(time, before > 0 ? before + (latest - before) / SMOOTHING : latest,
                          memory_order_relaxed);
}

int64_t fl_bundle_rows(const fl_row_time *time, fl_bundle_limits limits) {
    int64_t each = atomic_load_explicit(time, memory_order_relaxed);
    return each > 0 ? fl_clamp(TIME_OF_BUNDLE / each, 1, limits.rows) : 1;
}
