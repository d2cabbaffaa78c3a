/* Cuts the range [0, total) into consecutive parts whose lengths differ by at most one. The longer
 * parts come first. Finding a part takes constant time. */
#pragma once

#include "base/numbers.h"

typedef struct fl_span {
    int64_t start, length;
} fl_span;

static inline fl_span fl_split_part(int64_t total, int64_t parts, int64_t part) {
    int64_t shortest = total / parts, longer = total % parts;
    return (fl_span){part * shortest + fl_min(part, longer), shortest + (part < longer)};
}

/* Returns the number of the part that contains `index`. */
static inline int64_t fl_split_owner(int64_t total, int64_t parts, int64_t index) {
    int64_t shortest = total / parts, longer = total % parts;
    int64_t in_longer = longer * (shortest + 1);
    return index < in_longer ? index / (shortest + 1) : longer + (index - in_longer) / shortest;
}

/* Returns the index of the last entry of `starts` that is at most `value`, or 0 if there is none.
 * `starts` must be ascending, because the search is binary. */
static inline int64_t fl_find_start(const int64_t *starts, int64_t count, int64_t value) {
    int64_t first = 0;
    while (count > 1) {
        int64_t half = count / 2;
        first += starts[first + half] <= value ? half : 0;
        count -= half;
    }
    return first;
}
