/* While the trainer waits for a batch, the engine records what is holding that batch up. */
#include "engine/internal.h"

/* Returns the first of the steps' executors that has work, or FL_NONE. */
static int busy_step_executor(fl_engine *engine) {
    for (int i = 0; i < fl_plan_executor_count(engine->settings.job.plan); i++)
        if (fl_engine_executor(engine, i)->load > 0)
            return i;
    return FL_NONE;
}

static fl_cause present_cause(fl_engine *engine) {
    if (fl_engine_executor(engine, FL_ENGINE_THREADS)->load >= engine->pacing.threads)
        return FL_CAUSE_ENGINE_THREADS;
    if (busy_step_executor(engine) != FL_NONE)
        return FL_CAUSE_STEP_EXECUTOR;
    if (engine->tightness > 0)
        return FL_CAUSE_MEMORY;
    bool awaits_files = engine->fetcher.in_flight > 0 || engine->resting.load > 0;
    return awaits_files ? FL_CAUSE_STORAGE : FL_CAUSE_ENGINE_THREADS;
}

void fl_settle_blame(fl_engine *engine) {
    FL_ASSERT(fl_lock_is_held(&engine->lock));
    int64_t now = fl_now();
    if (engine->waiters > 0)
        engine->blame[present_cause(engine)] += now - engine->blamed_until;
    engine->blamed_until = now;
}

fl_engine_report fl_engine_describe(fl_engine *engine) {
    fl_budget *budget = engine->settings.job.budget;
    fl_engine_report report = {.memory = fl_budget_used(budget),
                               .peak_memory = fl_budget_peak(budget)};
    fl_lock_acquire(&engine->lock);
    memcpy(report.blame, engine->blame, sizeof report.blame);
    int busy = busy_step_executor(engine);
    if (busy != FL_NONE)
        report.busy_executor = fl_plan_executor(engine->settings.job.plan, busy)->name;
    fl_lock_release(&engine->lock);
    return report;
}

void fl_engine_explain_wait(fl_engine *engine, fl_vector *text) {
    fl_lock_acquire(&engine->lock);
    fl_cause cause = present_cause(engine);
    const fl_workers *workers = engine->settings.job.plan->workers;
    if (cause == FL_CAUSE_STORAGE && engine->fetcher.in_flight == 0) {
        fl_vector_print(text, "it is waiting for rows that another loader is making for the cache");
    } else if (cause == FL_CAUSE_STORAGE) {
        fl_vector_print(text, "it is waiting for storage to deliver ");
        const char *path = fl_fetcher_oldest_path(&engine->fetcher);
        fl_vector_add_printable(text, path ? path : "a file");
    } else if (cause == FL_CAUSE_STEP_EXECUTOR && workers) {
        fl_vector_print(text, "it is waiting for the %s, of which %d of %d are up",
                        workers->class->name, atomic_load(&workers->up), workers->count);
    } else if (cause == FL_CAUSE_STEP_EXECUTOR) {
        fl_vector_print(
            text, "it is waiting for %s",
            fl_plan_executor(engine->settings.job.plan, busy_step_executor(engine))->name);
    } else if (cause == FL_CAUSE_MEMORY) {
        fl_vector_print(text, "memory_limit lets only a few rows be decoded at a time");
    } else {
        fl_vector_print(text, "it is being decoded, with threads=%lld",
                        (long long)engine->pacing.threads);
    }
    fl_lock_release(&engine->lock);
}
