/* Some rows are much cheaper when each carries on from the row before, with state that a step has
 * kept. The source puts such rows in one affinity group. The runs of a group are admitted one at a
 * time and in order, and each hands the step's state to the next. This changes only speed.
 *
 * The engine's lock guards everything here. */
#pragma once

#include "engine/run.h"

typedef struct fl_affinity {
    fl_link runs; /* The runs of every group that have yet to hand their state on. */
    /* States whose next run does not exist yet, because its batch has not begun. */
    struct {
        const fl_route *route;
        int64_t affinity_group;
        fl_carried_state *state;
    } waiting[8];
    size_t next_evicted;
} fl_affinity;

/* Notes a new run. A run that is in no group is ignored, here and below. */
void fl_affinity_join(fl_affinity *affinity, fl_run *run);
/* Returns true if no earlier run of the group is unfinished or still to be created. `jobs` is the
 * engine's queue. */
bool fl_affinity_is_turn(const fl_affinity *affinity, const fl_run *run, const fl_link *jobs);
/* Gives a run that has been admitted its group's state, if that is waiting. */
void fl_affinity_start(fl_affinity *affinity, fl_run *run);
/* Hands the run's state on, and takes the run out of its group. A second call does nothing. */
void fl_affinity_leave(fl_affinity *affinity, fl_run *run);
/* Destroys the states that are waiting. */
void fl_affinity_drop_waiting(fl_affinity *affinity);
