/* A bundle is a run of heavy rows that are admitted, read and retired together, so that they share
 * the cost of the engine's lock and of waking threads. Each row still goes along its route alone.
 * Bundling therefore changes only speed, and the size of a bundle may depend on timing.
 *
 * A bundle gets as many rows as take a few milliseconds, going by the route's recent rows. Until a
 * route has been timed, its bundles have one row. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

enum { FL_MOST_ROWS_IN_BUNDLE = 32 };

/* The largest bundle that the pacing allows. */
typedef struct fl_bundle_limits {
    int64_t rows;
    int64_t bytes; /* The size of the bundle's own reads. Its first row may exceed this. */
} fl_bundle_limits;

/* The nanoseconds that a row of one route has lately taken, or 0. Any thread may use it. */
typedef _Atomic int64_t fl_row_time;

void fl_row_time_note(fl_row_time *time, int64_t rows, int64_t nanoseconds);
/* Returns the most rows that the next bundle should have. */
int64_t fl_bundle_rows(const fl_row_time *time, fl_bundle_limits limits);
