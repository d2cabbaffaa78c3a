/* A thread's private store of memory that it has just released.
 *
 * Work on one image creates and releases about ten buffers, and each of those calls would take the
 * budget's lock. A thread that has a stash keeps what it releases, and reuses that without a lock.
 * The budget goes on counting the memory as being in use. See fl_budget_open_stash in memory.h. */
#pragma once

#include "base/error.h"

enum { FL_BUFFERS_IN_STASH = 96 };

typedef struct fl_stash {
    struct fl_budget *budget;
    struct fl_stash *outer; /* the thread's stash before this one was opened, or NULL */
    int64_t size, room;     /* the bytes that the stash may hold in all, and has room for now */
    int64_t credit;         /* refunded bytes that the stash has kept, to pay for later charges */
    uint64_t lacked; /* a bit for each small size class that the stash has failed to supply */
    int count;
    fl_buffer *buffers[FL_BUFFERS_IN_STASH]; /* oldest first */
} fl_stash;

/* Takes out a buffer that holds `capacity` bytes and is less than twice as large, or returns NULL.
 * The latest is preferred, as the likeliest to be in the CPU's cache. */
fl_buffer *fl_stash_take(fl_stash *stash, size_t capacity);
/* Takes out the latest buffers, as many as would fill half of the stash. Returns the oldest of
 * them, with the others attached in order, or NULL. */
fl_buffer *fl_stash_take_latest(fl_stash *stash);
/* Returns false, and leaves the buffer with the caller, if there is no room. */
bool fl_stash_put(fl_stash *stash, fl_buffer *buffer);
/* Each returns false, and does nothing, if there is too little credit or too little room. */
bool fl_stash_charge(fl_stash *stash, int64_t bytes);
bool fl_stash_refund(fl_stash *stash, int64_t bytes);
