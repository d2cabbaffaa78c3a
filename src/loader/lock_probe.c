#include "loader/lock_probe.h"

#include "loader/bottleneck.h"

enum { ENOUGH_PROBES = 100, MOST_PAUSES = 8 };

/* A short job is over before worker processes could have started. */
#define HELD_TIME_TO_WARN_AT (500 * FL_MILLISECOND)

bool fl_loader_wants_lock_probe(const fl_loader *loader) {
    const fl_plan *plan = loader->settings.job.plan;
    return loader->extras.front.is_lock_taken && !plan->workers &&
           fl_plan_executor_count(plan) > 0 && loader->stats.lock_probes < ENOUGH_PROBES;
}

bool fl_loader_pauses_for_lock_probe(fl_loader *loader) {
    fl_stats *stats = &loader->stats;
    int64_t in_callbacks = stats->totals.times[FL_STAGE_CALLBACK];
    bool pauses = fl_loader_wants_lock_probe(loader) && stats->lock_probes < MOST_PAUSES &&
                  stats->pauses_for_probes < MOST_PAUSES &&
                  in_callbacks >= HELD_TIME_TO_WARN_AT / 2 && in_callbacks >= stats->elapsed / 4;
    stats->pauses_for_probes += pauses;
    return pauses;
}

void fl_loader_probe_lock(fl_loader *loader, fl_engine *engine) {
    const char *running = fl_engine_describe(engine).busy_executor;
    if (!running)
        return;
    bool is_taken = loader->extras.front.is_lock_taken();
    fl_loader_lock(loader);
    loader->stats.lock_probes++;
    if (is_taken) {
        loader->stats.lock_probes_taken++;
        loader->stats.lock_holder = running;
    }
    fl_loader_unlock(loader);
}

void fl_loader_warn_of_lock(fl_loader *loader) {
    const fl_stats *stats = &loader->stats;
    bool is_harmful = fl_lock_is_contended(stats) &&
                      fl_lock_share(stats) * (double)stats->elapsed >= HELD_TIME_TO_WARN_AT;
    fl_vector *warning = is_harmful ? fl_loader_warn(loader, FL_WARNING_LOCK_HELD) : NULL;
    if (warning)
        fl_lock_advise(stats, loader->settings.pacing.threads, warning);
}
