/* What the files behind base/memory.h share. budget.c counts memory and reuses buffers. buffer.c
 * follows a buffer's references. output_allocator.c makes buffers from the user's own memory. */
#pragma once

#include <pthread.h>

#include "base/memory.h"
#include "base/threads/fork.h"

#ifdef FL_ADDRESS_SANITIZER
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(data, size) ((void)0)
#define ASAN_UNPOISON_MEMORY_REGION(data, size) ((void)0)
#endif

enum { FL_CLASSES_PER_DOUBLING = 4, FL_SIZE_CLASSES = 64 * FL_CLASSES_PER_DOUBLING };

struct fl_budget {
    /* These fields seldom change. `idle_by_class` separates them from the cache lines of the fields
     * that change often. */
    const fl_allocator *allocator;
    unsigned generation;
    int64_t limit;
    fl_budget *overflow; /* optional */
    _Atomic int64_t largest_in_overflow;

    fl_link idle_by_class[FL_SIZE_CLASSES];
    pthread_mutex_t lock; /* guards `idle_by_class`, and the fields up to `parked` */
    int64_t used;         /* in bytes, including idle and parked buffers */
    int64_t peak;
    int64_t idle, idle_limit;
    fl_link oldest_idle;
    /* The first buffer of each parked stash, linked through `by_age`, with the latest stash last.
     * A stash's other buffers are attached to its first. */
    fl_link parked;

    fl_references references;    /* held by the owner, and by each buffer that is not idle */
    _Atomic int64_t handed_over; /* in bytes, since the budget was created */
};

/* Drops one reference. The last reference destroys the budget. */
void fl_budget_drop(fl_budget *budget);

/* Returns the bytes that a budget counts for a buffer of this capacity. */
static inline int64_t fl_cost_of_capacity(size_t capacity) {
    return (int64_t)(capacity + sizeof(fl_buffer));
}

/* Returns false if the buffer has no budget, or if its budget was inherited through a fork. */
static inline bool fl_buffer_has_live_budget(const fl_buffer *buffer) {
    return buffer->budget && buffer->budget->generation == fl_process_generation();
}

/* These three dispose of buffers that have no references left, and nothing attached. */
void fl_buffer_return_to_output_allocator(fl_buffer *buffer);
void fl_buffer_return_to_budget(fl_buffer *buffer);
/* There must be at least one buffer, and all must have the same live budget. The call takes the
 * budget's lock once, and overwrites the array. */
void fl_buffers_return_to_budget(fl_buffer **buffers, int count);
