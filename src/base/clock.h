/* Monotonic time in nanoseconds, and condition variables that time out by the same clock. Changes
 * to the wall clock affect neither. */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <time.h>

#define FL_MILLISECOND INT64_C(1000000)
#define FL_SECOND (1000 * FL_MILLISECOND)

static inline int64_t fl_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * FL_SECOND + now.tv_nsec;
}

static inline void fl_condition_init(pthread_cond_t *condition) {
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(condition, &attributes);
    pthread_condattr_destroy(&attributes);
}

/* Waits on a condition that was set up by fl_condition_init. `deadline` is a time as fl_now gives
 * it. Returns false if the wait timed out. */
static inline bool fl_condition_wait(pthread_cond_t *condition, pthread_mutex_t *lock,
                                     int64_t deadline) {
    struct timespec until = {.tv_sec = deadline / FL_SECOND, .tv_nsec = deadline % FL_SECOND};
    return pthread_cond_timedwait(condition, lock, &until) == 0;
}
