#include "loader/bottleneck.h"

#include <math.h>
#include <stdio.h>

/* The trainer is the bottleneck if it spends less than this share of its time waiting. */
#define NEGLIGIBLE_WAIT 0.05

/* Functions that hold the GIL for this share of the time slow a step of many small calls. */
#define HARMFUL_LOCK_SHARE 0.25

enum { MOST_GROWTH_OF_WORKERS = 32, FEWEST_LOCK_PROBES = 3 };

/* With this many columns, wrapping the arrays costs more than the rest of a hand-over. */
enum { MANY_COLUMNS = 16 };

static fl_bottleneck verdict(const char *name, const char *advice) {
    fl_bottleneck bottleneck = {.name = name};
    snprintf(bottleneck.advice, sizeof bottleneck.advice, "%s", advice);
    return bottleneck;
}

/* Returns true if some operation does heavy work on a file's bytes. */
static bool decodes_files(const fl_plan *plan) {
    for (int64_t leaf = 0; leaf < fl_plan_route_count(plan); leaf++) {
        const fl_route *route = fl_plan_route(plan, leaf);
        for (int i = 0; i < fl_route_length(route); i++) {
            const fl_operation *operation = fl_route_operation(route, i);
            if (!operation->traits->is_heavy || operation->inputs.count == 0)
                continue;
            int input = fl_plan_bound(plan, operation->inputs, 0);
            if (fl_plan_variable(plan, input)->type.dtype == FL_BYTES)
                return true;
        }
    }
    return false;
}

static const char *advise_on_decoding(const fl_stats_view *view) {
#define MORE_CPUS "The bottleneck is decode: give this rank more CPUs and threads, or "
    const fl_totals *totals = &view->stats->totals;
    if (totals->times[FL_STAGE_TRANSFORM] > totals->times[FL_STAGE_DECODE])
        return MORE_CPUS "use cheaper steps, which take longer than decoding the data does.";
    if (totals->counters[FL_FRAMES_DECODED] > 0)
        return MORE_CPUS "store the videos with smaller frames or more key frames.";
    if (decodes_files(view->plan))
        return MORE_CPUS "store smaller images.";
    return MORE_CPUS "raise batch_size, or pass columns to load only those that you use.";
#undef MORE_CPUS
}

/* Returns true if some column of the batches becomes a list, with an object for each row. */
static bool hands_over_lists(const fl_batch_layout *layout) {
    for (int i = 0; i < fl_batch_field_count(layout); i++) {
        const fl_batch_field *field = fl_batch_field_at(layout, i);
        if (!field->collator && !fl_type_is_fixed(&field->type) && !field->type.even_within_batch &&
            !field->type.has_filler)
            return true;
    }
    return false;
}

static const char *advise_on_hand_over(const fl_batch_layout *layout) {
#define HAND_OVER "The bottleneck is handing batches over, in the trainer's own thread: "
    if (hands_over_lists(layout))
        return HAND_OVER "text, bytes, objects and uneven arrays cost time for each row, so pass "
                         "columns to leave them out, or turn them into numbers and pass collate.";
    if (fl_batch_field_count(layout) >= MANY_COLUMNS)
        return HAND_OVER "each column costs time, so join columns with Concatenator, or raise "
                         "batch_size.";
    return HAND_OVER "each batch has a fixed cost, so raise batch_size.";
#undef HAND_OVER
}

static fl_cause worst_cause(const fl_engine_report *engine) {
    fl_cause worst = FL_CAUSE_ENGINE_THREADS;
    for (fl_cause cause = 0; cause < FL_CAUSE_COUNT; cause++)
        if (engine->blame[cause] > engine->blame[worst])
            worst = cause;
    return worst;
}

/* ---- The user's functions */

double fl_lock_share(const fl_stats *stats) {
    if (stats->lock_probes < FEWEST_LOCK_PROBES || stats->elapsed == 0)
        return 0;
    double in_callbacks = (double)stats->totals.times[FL_STAGE_CALLBACK] / (double)stats->elapsed;
    return fmin(in_callbacks, 1) * (double)stats->lock_probes_taken /
           (double)(stats->lock_probes + 1);
}

bool fl_lock_is_contended(const fl_stats *stats) {
    return fl_lock_share(stats) >= HARMFUL_LOCK_SHARE;
}

void fl_lock_advise(const fl_stats *stats, int64_t threads, fl_vector *out) {
    fl_vector_add_printable(out, stats->lock_holder);
    fl_vector_print(
        out,
        " holds the trainer's GIL for about %.0f%% of the time, which slows the training "
        "step too; pass workers=%lld to the Loader, to run it in other processes",
        100 * fl_lock_share(stats), (long long)threads);
}

static fl_bottleneck blame_lock(const fl_stats_view *view) {
    fl_vector text = {0};
    fl_vector_print(&text, "The bottleneck is Python: ");
    fl_lock_advise(view->stats, view->pacing->threads, &text);
    fl_vector_print(&text, ".");
    fl_bottleneck bottleneck = verdict("python", text.failed ? "" : text.data);
    fl_vector_free(&text);
    return bottleneck;
}

/* The workers are all busy, so the trainer's share of the time says how many more it would take. */
static fl_bottleneck blame_workers(const fl_stats_view *view) {
    const fl_stats *stats = view->stats;
    const fl_workers *workers = view->plan->workers;
    int up = atomic_load(&workers->up);
    double needed = (double)up * (double)(stats->elapsed - stats->first_wait) /
                    (double)fl_max(stats->elapsed - stats->total_wait, 1);
    /* A loop with no real step in it would otherwise ask for thousands. */
    double most = MOST_GROWTH_OF_WORKERS * (double)up;
    bool are_actors = fl_workers_make_batches(workers);
    fl_bottleneck bottleneck = {.name = are_actors ? "workers" : "python",
                                .workers_needed =
                                    fl_max((int64_t)ceil(fmin(needed, most)), up + 1)};
    const char *remedy = "raise workers as far as this rank has cores, or use feedline.ray.Workers";
    if (are_actors)
        remedy = up < workers->count ? "Ray has no room for those that are not up, so add nodes"
                                     : "raise their count, and add nodes if Ray has no room";
    snprintf(
        bottleneck.advice, sizeof bottleneck.advice,
        "The bottleneck is the %s: it would take %s %lld more, or %lld in all, to keep up with "
        "the trainer; %s.",
        workers->class->name, needed > most ? "over" : "about",
        (long long)(bottleneck.workers_needed - up), (long long)bottleneck.workers_needed, remedy);
    return bottleneck;
}

static fl_bottleneck blame_functions(const fl_stats_view *view) {
    if (view->plan->workers)
        return blame_workers(view);
    return verdict("python", "The bottleneck is Python: pass workers, use built-in steps or "
                             "map_batches, or raise concurrency if the function releases the GIL.");
}

/* ---- The verdict */

static fl_bottleneck judge(const fl_stats_view *view) {
    const fl_stats *stats = view->stats;
    if (stats->batches == 0)
        return verdict("none", "No batch has been handed over yet.");
    /* A trainer that is short of the GIL is slow, and so seldom waits. */
    if (fl_lock_is_contended(stats))
        return blame_lock(view);
    /* The first batch is always waited for. */
    int64_t wait = stats->total_wait - stats->first_wait;
    if ((double)wait < NEGLIGIBLE_WAIT * (double)(stats->elapsed - stats->first_wait))
        return verdict("trainer", "The bottleneck is the trainer: batches are ready when it asks, "
                                  "so nothing in the loader needs to change.");
    int64_t hand_over = stats->total_hand_over - stats->first_hand_over;
    if (2 * hand_over > wait) {
        /* A hand-over needs the GIL, so it is slow while the user's functions hold that. */
        return !view->plan->workers && stats->totals.times[FL_STAGE_CALLBACK] > hand_over
                   ? blame_functions(view)
                   : verdict("hand_over", advise_on_hand_over(view->layout));
    }
    fl_cause cause = worst_cause(&view->engine);
    if (view->rereads_blocks && cause != FL_CAUSE_STEP_EXECUTOR)
        return verdict(cause == FL_CAUSE_STORAGE ? "storage" : "decode",
                       "The bottleneck is reading blocks many times over: follow the loader's "
                       "warning, and raise memory_limit or call materialize() on the dataset.");
    switch (cause) {
    case FL_CAUSE_STORAGE:
        return verdict("storage",
                       "The bottleneck is storage: move the files to faster or nearer storage, or "
                       "raise threads, which also keeps more reads in flight.");
    case FL_CAUSE_STEP_EXECUTOR: return blame_functions(view);
    case FL_CAUSE_MEMORY:
        return verdict("decode", "The bottleneck is decode, held back by memory: raise "
                                 "memory_limit or lower batch_size.");
    default: return verdict("decode", advise_on_decoding(view));
    }
}

fl_bottleneck fl_bottleneck_find(const fl_stats_view *view) {
    fl_bottleneck bottleneck = judge(view);
    if (view->plan->workers && bottleneck.workers_needed == 0)
        bottleneck.workers_needed = atomic_load(&view->plan->workers->up);
    return bottleneck;
}
