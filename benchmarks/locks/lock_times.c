/* Times how long each mutex of a process is held. Load it with LD_PRELOAD, and call
 * lock_times_reset and lock_times_get through ctypes.
 *
 * A record changes only while its own mutex is held, so the timing adds no lock. It does add one
 * reading of the clock to each hold. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <string.h>
#include <time.h>

enum { RECORDS = 1 << 12 };

/* A longer hold means that the holder lost its core, or did slow work such as a system call. */
enum { LONG_HOLD = 100 * 1000 };

typedef struct record {
    _Alignas(64) _Atomic(pthread_mutex_t *) mutex;
    void *caller;                       /* The code that took the mutex last. */
    int64_t holds, held, held_too_long; /* The times are in nanoseconds. */
    int64_t since;
} record;

static record records[RECORDS];

static int64_t now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000 + time.tv_nsec;
}

static record *record_of(pthread_mutex_t *mutex) {
    for (uintptr_t place = (uintptr_t)mutex * 0x9E3779B97F4A7C15U >> 52;; place++) {
        record *found = &records[place % RECORDS];
        pthread_mutex_t *owner = atomic_load(&found->mutex);
        if (owner == mutex ||
            (!owner && atomic_compare_exchange_strong(&found->mutex, &owner, mutex)))
            return found;
    }
}

static int begin(pthread_mutex_t *mutex, void *caller, int result) {
    record *self = record_of(mutex);
    self->caller = caller;
    self->holds++;
    self->since = now();
    return result;
}

static void end(pthread_mutex_t *mutex) {
    int64_t time = now();
    record *self = record_of(mutex);
    time -= self->since;
    self->held += time;
    self->held_too_long += time > LONG_HOLD ? time : 0;
}

/* On x86-64, dlsym may find an obsolete version of the functions for conditions. */
static void *find_original(const char *name) {
    void *current = dlvsym(RTLD_NEXT, name, "GLIBC_2.3.2");
    return current ? current : dlsym(RTLD_NEXT, name);
}

#define FIND_ORIGINAL(name)                                                                        \
    static __typeof__(name) *original;                                                             \
    if (!original)                                                                                 \
    original = find_original(#name)
#define CALLER __builtin_return_address(0)

int pthread_mutex_lock(pthread_mutex_t *mutex) {
    FIND_ORIGINAL(pthread_mutex_lock);
    return begin(mutex, CALLER, original(mutex));
}

int pthread_mutex_trylock(pthread_mutex_t *mutex) {
    FIND_ORIGINAL(pthread_mutex_trylock);
    int result = original(mutex);
    return result == 0 ? begin(mutex, CALLER, result) : result;
}

int pthread_mutex_unlock(pthread_mutex_t *mutex) {
    FIND_ORIGINAL(pthread_mutex_unlock);
    end(mutex);
    return original(mutex);
}

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): glibc's are reserved
int pthread_cond_wait(pthread_cond_t *condition, pthread_mutex_t *mutex) {
    FIND_ORIGINAL(pthread_cond_wait);
    end(mutex);
    return begin(mutex, CALLER, original(condition, mutex));
}

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): glibc's are reserved
int pthread_cond_timedwait(pthread_cond_t *condition, pthread_mutex_t *mutex,
                           const struct timespec *deadline) {
    FIND_ORIGINAL(pthread_cond_timedwait);
    end(mutex);
    return begin(mutex, CALLER, original(condition, mutex, deadline));
}

void lock_times_reset(void) {
    for (record *self = records; self < records + RECORDS; self++)
        self->holds = self->held = self->held_too_long = 0;
}

/* Gives a record's three counts, and its caller's offset in Feedline's library. All are 0 for a
 * mutex that Feedline does not take. Returns 0 after the last record. */
int lock_times_get(int index, int64_t out[4]) {
    if (index >= RECORDS)
        return 0;
    const record *self = &records[index];
    Dl_info place;
    memset(out, 0, 4 * sizeof *out);
    if (dladdr(self->caller, &place) && strstr(place.dli_fname, "libfeedline")) {
        out[0] = self->held;
        out[1] = self->held_too_long;
        out[2] = self->holds;
        out[3] = (char *)self->caller - (char *)place.dli_fbase;
    }
    return 1;
}
