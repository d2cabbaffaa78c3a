#include "engine/affinity.h"

#include "base/numbers.h"

void fl_relays_join(fl_relays *relays, fl_run *run) {
    if (run->relay != FL_NO_RELAY)
        fl_list_append(&relays->runs, &run->relay_link);
}

/* The run with the lowest address comes first in its job. */
static bool follows(const fl_run *run, const fl_run *other) {
    return other->route == run->route && other->relay == run->relay &&
           (other->job == run->job ? other < run : other->job->number < run->job->number);
}

bool fl_relays_is_turn(const fl_relays *relays, const fl_run *run, const fl_link *jobs) {
    if (run->relay == FL_NO_RELAY)
        return true;
    if (!fl_jobs_have_begun(FL_CONTAINER(jobs->next, fl_job, link), run->job))
        return false;
    for (const fl_link *link = relays->runs.next; link != &relays->runs; link = link->next)
        if (follows(run, FL_CONTAINER(link, fl_run, relay_link)))
            return false;
    return true;
}

void fl_relays_start(fl_relays *relays, fl_run *run) {
    for (size_t i = 0; run->relay != FL_NO_RELAY && !run->baton && i < FL_COUNT(relays->waiting);
         i++) {
        if (relays->waiting[i].route != run->route || relays->waiting[i].relay != run->relay)
            continue;
        run->baton = relays->waiting[i].baton;
        relays->waiting[i].baton = NULL;
    }
}

/* In a free place, or else in each of the others by turns. */
static void set_down(fl_relays *relays, const fl_run *run) {
    size_t place = 0;
    while (place < FL_COUNT(relays->waiting) && relays->waiting[place].baton)
        place++;
    if (place == FL_COUNT(relays->waiting))
        place = relays->next_waiting++ % place;
    fl_baton_drop(&relays->waiting[place].baton);
    relays->waiting[place].route = run->route;
    relays->waiting[place].relay = run->relay;
    relays->waiting[place].baton = run->baton;
}

void fl_relays_leave(fl_relays *relays, fl_run *run) {
    if (run->relay == FL_NO_RELAY)
        return;
    fl_list_remove(&run->relay_link);
    fl_run *next = NULL;
    for (fl_link *link = relays->runs.next; link != &relays->runs; link = link->next) {
        fl_run *other = FL_CONTAINER(link, fl_run, relay_link);
        if (!other->admitted && follows(other, run) && (!next || follows(next, other)))
            next = other;
    }
    if (!run->baton || run->job->dropped) {
        fl_baton_drop(&run->baton);
    } else if (next && fl_jobs_have_begun(run->job, next->job)) {
        fl_baton_drop(&next->baton);
        next->baton = run->baton;
    } else {
        set_down(relays, run);
    }
    run->baton = NULL;
    run->relay = FL_NO_RELAY;
}

void fl_relays_drop_batons(fl_relays *relays) {
    for (size_t i = 0; i < FL_COUNT(relays->waiting); i++)
        fl_baton_drop(&relays->waiting[i].baton);
}
