/* Names what limits a loader's speed, with advice that suits the loader's data. */
#pragma once

#include "loader/stats.h"

/* Both strings are constants. */
typedef struct fl_bottleneck {
    const char *name, *advice;
} fl_bottleneck;

fl_bottleneck fl_bottleneck_find(const fl_stats_view *view);
