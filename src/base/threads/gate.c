#include "base/threads/gate.h"

#include <pthread.h>

#include "base/threads/fork.h"

/* All gates share one lock and condition, so that a forked child can reinitialise them. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t opened = PTHREAD_COND_INITIALIZER;

static void renew_in_child(void) {
    pthread_mutex_init(&lock, NULL);
    pthread_cond_init(&opened, NULL);
}

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(NULL, NULL, renew_in_child);
}

void fl_gate_enter(fl_gate *gate, int width) {
    pthread_mutex_lock(&lock);
    if (gate->generation != fl_process_generation())
        *gate = (fl_gate){.generation = fl_process_generation()};
    for (int64_t place = gate->came++; place - gate->left >= width;)
        pthread_cond_wait(&opened, &lock);
    pthread_mutex_unlock(&lock);
}

void fl_gate_leave(fl_gate *gate) {
    pthread_mutex_lock(&lock);
    gate->left++;
    pthread_cond_broadcast(&opened);
    pthread_mutex_unlock(&lock);
}
