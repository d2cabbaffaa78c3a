/* A function that turns any string, or a null, into an int64, as a hash does.
 *
 * A source that has its strings in memory can apply such a function as it decodes. The strings are
 * then never copied to cells, which costs several times as much as hashing them. */
#pragma once

#include "base/bytes.h"

typedef struct fl_string_map {
    /* NULL if there is no map. A null string has no `data` and a `size` of 0. */
    void (*apply)(const void *context, const fl_bytes *strings, int64_t count, int64_t *out);
    const void *context;
} fl_string_map;
