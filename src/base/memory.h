/* Buffers, and the budget that they count against.
 *
 * A released buffer stays in the budget, idle, for the next request of about its size, so a warm
 * loader takes no page faults. Idle buffers make way as soon as the room is needed. A request that
 * still does not fit fails at once: nothing here waits. */
#pragma once

#include "base/error.h"
#include "base/list.h"
#include "base/references.h"

#define FL_ALIGNMENT 64

extern const fl_allocator fl_system_allocator;

typedef struct fl_budget fl_budget;

/* A caller's allocator, which lives as long as any of its buffers. */
typedef struct fl_output_allocator {
    fl_references references;
    fl_allocator allocator;
    unsigned generation;
} fl_output_allocator;

/* On failure the allocator has been destroyed. */
FL_CHECKED fl_status fl_output_allocator_create(const fl_allocator *allocator,
                                                fl_output_allocator **out, fl_error *error);
void fl_output_allocator_release(fl_output_allocator *output_allocator);

struct fl_buffer {
    uint8_t *data;
    size_t size;
    /* The rest is private to memory.c. */
    size_t capacity;
    fl_references references;
    fl_budget *budget;
    fl_output_allocator *output_allocator; /* if the data is its; such a buffer is never idle */
    fl_buffer *attached;
    atomic_bool handed_over;
    int64_t idle_since;
    fl_link by_size, by_age; /* while idle; guarded by the budget's lock */
};

/* The allocator must outlive the budget's last buffer. */
FL_CHECKED fl_status fl_budget_create(int64_t limit, const fl_allocator *allocator, fl_budget **out,
                                      fl_error *error);
/* Buffers that are still held keep the budget alive, and are freed when they are released. */
void fl_budget_release(fl_budget *budget);
/* How much may lie idle. It starts at zero. */
void fl_budget_set_idle_limit(fl_budget *budget, int64_t bytes);
int64_t fl_budget_used(fl_budget *budget);
int64_t fl_budget_peak(fl_budget *budget);

/* Account for memory that is allocated elsewhere, such as inside a codec. */
FL_CHECKED fl_status fl_budget_charge(fl_budget *budget, int64_t bytes, fl_error *error);
void fl_budget_refund(fl_budget *budget, int64_t bytes);

/* The contents are unset. With a NULL budget the buffer counts against nothing. */
FL_CHECKED fl_status fl_buffer_create(fl_budget *budget, int64_t size, fl_buffer **out,
                                      fl_error *error);
/* The same, from `output_allocator` unless that is NULL or has nothing to give. It needs a budget.
 */
FL_CHECKED fl_status fl_buffer_create_output(fl_budget *budget,
                                             fl_output_allocator *output_allocator, int64_t size,
                                             fl_buffer **out, fl_error *error);
/* Takes `other`, which has nothing attached, and releases it along with `buffer`. */
void fl_buffer_attach(fl_buffer *buffer, fl_buffer *other);
/* What it counts for in a budget, with all that is attached. */
int64_t fl_buffer_total_cost(const fl_buffer *buffer);
/* Stops counting a buffer that is now the user's, so that keeping batches cannot starve a loader.
 */
void fl_buffer_hand_over(fl_buffer *buffer);
