#pragma once

#include <stdatomic.h>
#include <stdbool.h>

/* Holders beyond the first, so that a zeroed object has exactly one. */
typedef atomic_long fl_references;

static inline void fl_reference_add(fl_references *references) {
    atomic_fetch_add_explicit(references, 1, memory_order_relaxed);
}

/* True for the last holder, who must destroy the object. */
static inline bool fl_reference_drop(fl_references *references) {
    return atomic_fetch_sub_explicit(references, 1, memory_order_acq_rel) == 0;
}
