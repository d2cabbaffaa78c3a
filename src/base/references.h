/* An atomic reference count, to embed in an object that several threads share. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

/* Counts the holders beyond the first, so that a zeroed object has exactly one holder. */
typedef atomic_long fl_references;

static inline void fl_reference_add(fl_references *references) {
    atomic_fetch_add_explicit(references, 1, memory_order_relaxed);
}

/* Drops a reference. Returns true if it was the last, and the caller must then destroy the
 * object. */
static inline bool fl_reference_drop(fl_references *references) {
    return atomic_fetch_sub_explicit(references, 1, memory_order_acq_rel) == 0;
}
