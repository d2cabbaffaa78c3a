#include "engine/affinity.h"

#include "base/numbers.h"

void fl_affinity_join(fl_affinity *affinity, fl_run *run) {
    if (run->affinity_group != FL_NO_AFFINITY)
        fl_list_append(&affinity->runs, &run->affinity_link);
}

/* Returns true if `run` comes after `other` in one group. A job's runs are an array, in order. */
static bool follows(const fl_run *run, const fl_run *other) {
    return other->route == run->route && other->affinity_group == run->affinity_group &&
           (other->job == run->job ? other < run : other->job->number < run->job->number);
}

bool fl_affinity_is_turn(const fl_affinity *affinity, const fl_run *run, const fl_link *jobs) {
    if (run->affinity_group == FL_NO_AFFINITY)
        return true;
    if (!fl_jobs_have_begun(FL_CONTAINER(jobs->next, fl_job, link), run->job))
        return false;
    for (const fl_link *link = affinity->runs.next; link != &affinity->runs; link = link->next)
        if (follows(run, FL_CONTAINER(link, fl_run, affinity_link)))
            return false;
    return true;
}

void fl_affinity_start(fl_affinity *affinity, fl_run *run) {
    for (size_t i = 0; run->affinity_group != FL_NO_AFFINITY && !run->group_state &&
                       i < FL_COUNT(affinity->waiting);
         i++) {
        if (affinity->waiting[i].route != run->route ||
            affinity->waiting[i].affinity_group != run->affinity_group)
            continue;
        run->group_state = affinity->waiting[i].state;
        affinity->waiting[i].state = NULL;
    }
}

/* Keeps the run's state in a free place. If none is free, the places are overwritten in turn. */
static void keep_waiting(fl_affinity *affinity, const fl_run *run) {
    size_t place = 0;
    while (place < FL_COUNT(affinity->waiting) && affinity->waiting[place].state)
        place++;
    if (place == FL_COUNT(affinity->waiting))
        place = affinity->next_evicted++ % place;
    fl_carried_state_drop(&affinity->waiting[place].state);
    affinity->waiting[place].route = run->route;
    affinity->waiting[place].affinity_group = run->affinity_group;
    affinity->waiting[place].state = run->group_state;
}

void fl_affinity_leave(fl_affinity *affinity, fl_run *run) {
    if (run->affinity_group == FL_NO_AFFINITY)
        return;
    fl_list_remove(&run->affinity_link);
    fl_run *next = NULL;
    for (fl_link *link = affinity->runs.next; link != &affinity->runs; link = link->next) {
        fl_run *other = FL_CONTAINER(link, fl_run, affinity_link);
        if (!other->admitted && follows(other, run) && (!next || follows(next, other)))
            next = other;
    }
    if (!run->group_state || run->job->dropped) {
        fl_carried_state_drop(&run->group_state);
    } else if (next && fl_jobs_have_begun(run->job, next->job)) {
        fl_carried_state_drop(&next->group_state);
        next->group_state = run->group_state;
    } else {
        keep_waiting(affinity, run);
    }
    run->group_state = NULL;
    run->affinity_group = FL_NO_AFFINITY;
}

void fl_affinity_drop_waiting(fl_affinity *affinity) {
    for (size_t i = 0; i < FL_COUNT(affinity->waiting); i++)
        fl_carried_state_drop(&affinity->waiting[i].state);
}
