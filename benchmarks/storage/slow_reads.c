/* With LD_PRELOAD, makes every pread take DELAY_MS longer, as on a network file system. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <dlfcn.h>
#include <unistd.h>

#ifndef DELAY_MS
#define DELAY_MS 5
#endif

static ssize_t (*real_pread)(int, void *, size_t, off64_t);

__attribute__((constructor)) static void find_real_pread(void) {
    *(void **)&real_pread = dlsym(RTLD_NEXT, "pread64");
}

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): glibc's are reserved
ssize_t pread64(int file, void *into, size_t size, off64_t offset) {
    usleep(DELAY_MS * 1000);
    return real_pread(file, into, size, offset);
}
