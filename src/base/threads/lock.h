/* A mutex that knows which thread holds it, so that functions can assert their locking rules. */
#pragma once

#include <stdatomic.h>

#include "base/assert.h"
#include "base/clock.h"
#include "base/threads/task_pool.h"

/* For a mutex that many threads take, each for well under a microsecond. A thread that finds it
 * taken tries again for a moment before it sleeps. */
static inline void fl_brief_mutex_init(pthread_mutex_t *mutex) {
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_settype(&attributes, PTHREAD_MUTEX_ADAPTIVE_NP);
    pthread_mutex_init(mutex, &attributes);
    pthread_mutexattr_destroy(&attributes);
}

typedef struct fl_lock {
    pthread_mutex_t mutex;
    _Atomic(pthread_t) holder; /* Zero while the lock is free. */
    bool defers_tasks;
} fl_lock;

static inline void fl_lock_init(fl_lock *lock) {
    pthread_mutex_init(&lock->mutex, NULL);
    atomic_init(&lock->holder, 0);
    lock->defers_tasks = false;
}

/* For a lock that is held only briefly. The tasks that its holder submits to a pool are queued once
 * the lock has been released, since waking a thread takes several microseconds. */
static inline void fl_lock_init_brief(fl_lock *lock) {
    fl_brief_mutex_init(&lock->mutex);
    atomic_init(&lock->holder, 0);
    lock->defers_tasks = true;
}

static inline void fl_lock_destroy(fl_lock *lock) { pthread_mutex_destroy(&lock->mutex); }

/* Returns whether the calling thread holds the lock. */
static inline bool fl_lock_is_held(const fl_lock *lock) {
    return pthread_equal(atomic_load_explicit(&lock->holder, memory_order_relaxed), pthread_self());
}

static inline void fl_lock_acquire(fl_lock *lock) {
    FL_ASSERT(!fl_lock_is_held(lock));
    pthread_mutex_lock(&lock->mutex);
    atomic_store_explicit(&lock->holder, pthread_self(), memory_order_relaxed);
    if (lock->defers_tasks)
        fl_tasks_defer();
}

static inline void fl_lock_release(fl_lock *lock) {
    FL_ASSERT(fl_lock_is_held(lock));
    atomic_store_explicit(&lock->holder, 0, memory_order_relaxed);
    bool defers_tasks = lock->defers_tasks;
    pthread_mutex_unlock(&lock->mutex);
    if (defers_tasks)
        fl_tasks_submit_deferred();
}

/* Releases the lock while it waits for the condition. Returns false after the deadline. */
static inline bool fl_lock_wait(fl_lock *lock, pthread_cond_t *condition, int64_t deadline) {
    FL_ASSERT(fl_lock_is_held(lock));
    if (lock->defers_tasks) {
        fl_tasks_submit_deferred();
        fl_tasks_defer();
    }
    atomic_store_explicit(&lock->holder, 0, memory_order_relaxed);
    bool is_in_time = fl_condition_wait(condition, &lock->mutex, deadline);
    atomic_store_explicit(&lock->holder, pthread_self(), memory_order_relaxed);
    return is_in_time;
}
