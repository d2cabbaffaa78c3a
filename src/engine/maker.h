/* A maker decides how a job's outputs are filled. The usual maker sends each row along its route. A
 * loader that knows a faster way for its data gives its engine a maker of its own. */
#pragma once

#include "base/references.h"
#include "plan/plan.h"

struct fl_job;

/* A maker makes this the first member of its own struct. Many jobs use one maker at once. */
typedef struct fl_batch_maker {
    /* Is called when the job is new, and again after each round. It either gives the job runs for
     * another round, or leaves it without runs and with its outputs filled in `job->variables`. */
    fl_status (*plan_round)(struct fl_batch_maker *maker, struct fl_job *job, bool is_first,
                            fl_error *error);
    bool follows_routes; /* If false, its jobs read nothing, so the engine starts no readers. */
    /* Other processes take the rows along their routes. The maker's runs therefore stop after their
     * source, and `plan_round` may wait, so it is called on the executor of the plan's workers. */
    bool delegates;
    int64_t memory; /* What it holds for its whole life. This counts against the memory limit. */

    fl_references references;
    void (*destroy)(struct fl_batch_maker *maker); /* NULL for a maker that is never destroyed. */
} fl_batch_maker;

/* The usual maker, which rounds.c implements. */
extern fl_batch_maker fl_route_maker;

/* The memory that fl_route_maker takes for each row, besides the plan's variables. */
int64_t fl_route_maker_row_cost(const fl_plan *plan);

static inline void fl_batch_maker_retain(fl_batch_maker *maker) {
    if (maker->destroy)
        fl_reference_add(&maker->references);
}

static inline void fl_batch_maker_release(fl_batch_maker *maker) {
    if (maker && maker->destroy && fl_reference_drop(&maker->references))
        maker->destroy(maker);
}
