/* A fair semaphore: a gate admits a limited number of threads at a time, in order of arrival. In a
 * forked child every gate starts empty. All gates share one lock, and each departure wakes every
 * waiting thread. */
#pragma once

#include <stdint.h>

/* A zeroed fl_gate is ready for use, and needs no destruction. */
typedef struct fl_gate {
    int64_t came, left;  /* how many threads have arrived, and how many have left */
    unsigned generation; /* the process generation that those counts belong to; see fork.h */
} fl_gate;

/* Blocks until fewer than `width` of the threads that arrived earlier have yet to leave. */
void fl_gate_enter(fl_gate *gate, int width);
void fl_gate_leave(fl_gate *gate);
