/* Rows that are cheaper when each carries on from the one before, as the clips of a video are, make
 * a relay. Its runs go one at a time, in order, and pass a baton on. That changes only speed.
 *
 * All of this is guarded by the engine's lock. */
#pragma once

#include "engine/job.h"

typedef struct fl_relays {
    fl_link runs; /* that have yet to pass their batons on */
    struct {
        const fl_route *route;
        int64_t relay;
        fl_baton *baton;
    } waiting[8]; /* for a batch that has not begun */
    size_t next_waiting;
} fl_relays;

void fl_relays_join(fl_relays *relays, fl_run *run);
/* Whether it need not wait for a run of `jobs`, which are in order. */
bool fl_relays_is_turn(const fl_relays *relays, const fl_run *run, const fl_link *jobs);
/* Gives it the baton, if there is one. */
void fl_relays_start(fl_relays *relays, fl_run *run);
/* It may have left already, or never have joined. */
void fl_relays_leave(fl_relays *relays, fl_run *run);
void fl_relays_drop_batons(fl_relays *relays);
