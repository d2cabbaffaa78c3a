#include "injection.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>

static atomic_int armed;
static atomic_long calls_left;
static atomic_bool is_lasting;

static bool fails(fault kind) {
    static const int codes[] = {0, ENOMEM, EIO, ENOSPC, EAGAIN};
    if (atomic_load(&armed) != (int)kind)
        return false;
    long left = atomic_fetch_sub(&calls_left, 1) - 1;
    bool is_due = left == 0 || (left < 0 && atomic_load(&is_lasting));
    errno = is_due ? codes[kind] : errno;
    return is_due;
}

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,bugprone-macro-parentheses)
#define WRAP(kind, failure, type, name, parameters, arguments)                                     \
    type __real_##name parameters;                                                                 \
    type __wrap_##name parameters;                                                                 \
    type __wrap_##name parameters { return fails(kind) ? failure : __real_##name arguments; }

// clang-format off
WRAP(FAULT_ALLOCATION, NULL, void *, malloc, (size_t size), (size))
WRAP(FAULT_ALLOCATION, NULL, void *, calloc, (size_t count, size_t size), (count, size))
WRAP(FAULT_ALLOCATION, NULL, void *, realloc, (void *old, size_t size), (old, size))
WRAP(FAULT_ALLOCATION, NULL, void *, aligned_alloc, (size_t unit, size_t size), (unit, size))
WRAP(FAULT_ALLOCATION, NULL, char *, strdup, (const char *text), (text))
WRAP(FAULT_ALLOCATION, NULL, char *, strndup, (const char *text, size_t size), (text, size))
WRAP(FAULT_ALLOCATION, MAP_FAILED, void *, mmap64,
     (void *at, size_t size, int use, int flags, int file, off_t offset),
     (at, size, use, flags, file, offset))
WRAP(FAULT_READ, -1, int, open64, (const char *path, int flags, mode_t mode), (path, flags, mode))
WRAP(FAULT_READ, -1, ssize_t, pread64, (int file, void *data, size_t size, off_t offset),
     (file, data, size, offset))
WRAP(FAULT_WRITE, -1, ssize_t, pwrite64, (int file, const void *data, size_t size, off_t offset),
     (file, data, size, offset))
WRAP(FAULT_THREAD, EAGAIN, int, pthread_create,
     (pthread_t *thread, const pthread_attr_t *how, void *(*body)(void *), void *argument),
     (thread, how, body, argument))
// clang-format on
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,bugprone-macro-parentheses)

void inject_fault(fault kind, long call, bool lasts) {
    atomic_store(&calls_left, call);
    atomic_store(&is_lasting, lasts);
    atomic_store(&armed, kind);
}

bool end_fault(void) {
    atomic_store(&armed, FAULT_NONE);
    return atomic_load(&calls_left) <= 0;
}
