/* Reference-counted buffers, and the memory budget that they count against.
 *
 * A released buffer becomes idle: the budget keeps it for the next request of about its size, so a
 * warm loader takes no page faults. Idle buffers are freed as soon as their room is needed. A
 * request that still does not fit fails at once with FL_ERROR_MEMORY, and never waits.
 *
 * Any thread may use a budget, and may create or release buffers. Each such call takes the budget's
 * lock, unless the thread's stash can serve it. fl_buffer_retain and fl_buffer_release are public,
 * and are declared in feedline.h. */
#pragma once

#include "base/error.h"
#include "base/list.h"
#include "base/memory/stash.h"
#include "base/references.h"

#define FL_ALIGNMENT 64

/* Allocates with aligned_alloc, or with mmap for large sizes. */
extern const fl_allocator fl_system_allocator;

typedef struct fl_budget fl_budget;

/* The allocator that the user supplies for the columns of batches, for example to get pinned
 * memory. Each buffer from the allocator holds a reference, so the allocator outlives its
 * buffers. */
typedef struct fl_output_allocator {
    fl_references references;
    fl_allocator allocator;
    unsigned generation; /* the process generation that created it; see threads/fork.h */
} fl_output_allocator;

/* Copies `allocator` and takes ownership of its context. The allocator's `destroy` is called when
 * the last reference is released, or at once if this call fails. */
FL_CHECKED fl_status fl_output_allocator_create(const fl_allocator *allocator,
                                                fl_output_allocator **out, fl_error *error);
void fl_output_allocator_release(fl_output_allocator *output_allocator);

struct fl_buffer {
    uint8_t *data;
    size_t size;
    /* The remaining fields are private to the files in memory/. */
    size_t capacity;
    fl_references references;
    fl_budget *budget; /* NULL if the buffer counts against no budget */
    /* The allocator that `data` came from, or NULL for the budget's own. A buffer from an output
     * allocator is never kept idle. */
    fl_output_allocator *output_allocator;
    fl_buffer *attached;     /* the next in a chain of buffers that are released with this one */
    atomic_bool handed_over; /* true once the buffer has stopped counting against the budget */
    int64_t idle_since;
    /* These link an idle buffer into the budget's lists. The budget's lock guards them. */
    fl_link by_size, by_age;
};

/* Creates a budget of `limit` bytes. `allocator` is borrowed, and must outlive the budget's last
 * buffer. */
FL_CHECKED fl_status fl_budget_create(int64_t limit, const fl_allocator *allocator, fl_budget **out,
                                      fl_error *error);
/* Frees the idle buffers and drops the owner's reference. Buffers that are still in use keep the
 * budget alive, and are freed when they are released. `budget` may be NULL. */
void fl_budget_release(fl_budget *budget);
/* Sets how many bytes of idle buffers the budget may keep. A new budget keeps none. */
void fl_budget_set_idle_limit(fl_budget *budget, int64_t bytes);
/* Overflow is the last resort for work that turns out not to fit. It is a second budget, of `limit`
 * bytes, with a count and a peak of its own. Call this at most once, before the budget is used. */
FL_CHECKED fl_status fl_budget_add_overflow(fl_budget *budget, int64_t limit, fl_error *error);
/* From now on, fl_buffer_create counts a buffer of up to `largest` bytes against the overflow, if
 * it fits there. A `largest` of 0, as in a new budget, turns that off. */
void fl_budget_use_overflow(fl_budget *budget, int64_t largest);
/* These return the bytes that are counted now, and the most ever counted. Both include idle
 * buffers. */
int64_t fl_budget_used(fl_budget *budget);
int64_t fl_budget_peak(fl_budget *budget);
/* Returns the bytes of all the buffers that have been handed over so far. */
int64_t fl_budget_handed_over(const fl_budget *budget);

/* Until it closes the stash, the calling thread keeps up to `room` bytes of what it releases to the
 * budget, for its own reuse. Other threads cannot have that memory meanwhile, so `room` should be
 * a small part of the limit. Only a thread's latest stash is used. */
void fl_budget_open_stash(fl_budget *budget, int64_t room, fl_stash *stash);
/* Returns the stash's memory to its budget, whose owner must not have released it yet. */
void fl_budget_close_stash(fl_stash *stash);
/* These two are for work that needs the same buffers each time. Parking closes a stash, and leaves
 * its latest buffers with the budget as one set. Resuming opens a stash, on any thread, and fills
 * it with such a set. The budget frees parked buffers if it lacks room or its idle limit is 0. */
void fl_budget_park_stash(fl_stash *stash);
void fl_budget_resume_stash(fl_budget *budget, int64_t room, fl_stash *stash);

/* A charge counts memory that is allocated elsewhere, such as inside a codec, and fails if the
 * memory does not fit. Refund a successful charge when the memory is freed. With a NULL budget,
 * both functions do nothing. */
FL_CHECKED fl_status fl_budget_charge(fl_budget *budget, int64_t bytes, fl_error *error);
void fl_budget_refund(fl_budget *budget, int64_t bytes);

/* Creates an uninitialised buffer, aligned to FL_ALIGNMENT, and gives the caller its only
 * reference. With a NULL budget the buffer is neither counted nor reused. */
FL_CHECKED fl_status fl_buffer_create(fl_budget *budget, int64_t size, fl_buffer **out,
                                      fl_error *error);
/* Like fl_buffer_create, but takes the memory from `output_allocator`. Falls back to
 * fl_buffer_create if `output_allocator` is NULL or returns no memory. With an output allocator,
 * `budget` must not be NULL. */
FL_CHECKED fl_status fl_buffer_create_output(fl_budget *budget,
                                             fl_output_allocator *output_allocator, int64_t size,
                                             fl_buffer **out, fl_error *error);
/* Releases each of the buffers, any of which may be NULL, and overwrites the array. If the buffers
 * have the same budget, its lock is taken only once. */
void fl_buffers_release(fl_buffer **buffers, int count);
/* Takes over the caller's reference to `other`, and releases it when `buffer` is released for the
 * last time. `other` must have nothing attached. Only one thread may attach to a buffer at a
 * time. */
void fl_buffer_attach(fl_buffer *buffer, fl_buffer *other);
/* Returns the bytes that a budget counts for `buffer` and for everything attached to it. */
int64_t fl_buffer_total_cost(const fl_buffer *buffer);
/* Stops counting a buffer that now belongs to the user, so that a user who keeps batches cannot
 * starve the loader. `buffer` may be NULL, and a second call does nothing. */
void fl_buffer_hand_over(fl_buffer *buffer);
/* Hands over `buffer` and everything attached to it. */
void fl_buffer_hand_over_all(fl_buffer *buffer);
