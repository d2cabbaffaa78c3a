#include "base/threads/fork.h"

#include <pthread.h>

/* This needs no lock, because it is written only in a new child, which has a single thread. */
static unsigned generation;

static void enter_child(void) { generation++; }

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(NULL, NULL, enter_child);
}

unsigned fl_process_generation(void) { return generation; }
