/* Rows that are cheaper when each carries on from the one before, as the clips of a video are, make
 * a affinity group. Its runs go one at a time, in order, and pass a carried state on. That changes
 * only speed.
 *
 * All of this is guarded by the engine's lock. */
#pragma once

#include "engine/job.h"

typedef struct fl_affinity {
    fl_link runs; /* that have yet to pass their batons on */
    struct {
        const fl_route *route;
        int64_t affinity_group;
        fl_carried_state *carried;
    } waiting[8]; /* for a batch that has not begun */
    size_t next_waiting;
} fl_affinity;

void fl_affinity_join(fl_affinity *affinity, fl_run *run);
/* Whether it need not wait for a run of `jobs`, which are in order. */
bool fl_affinity_is_turn(const fl_affinity *affinity, const fl_run *run, const fl_link *jobs);
/* Gives it the carried state, if there is one. */
void fl_affinity_start(fl_affinity *affinity, fl_run *run);
/* It may have left already, or never have joined. */
void fl_affinity_leave(fl_affinity *affinity, fl_run *run);
void fl_affinity_drop_carried(fl_affinity *affinity);
