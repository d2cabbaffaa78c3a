/* Lets a few threads through at a time, in the order in which they came. After a fork it is empty.
 */
#pragma once

#include <stdint.h>

/* Start from a zeroed one. */
typedef struct fl_gate {
    int64_t came, left;
    unsigned generation;
} fl_gate;

void fl_gate_enter(fl_gate *gate, int width);
void fl_gate_leave(fl_gate *gate);
